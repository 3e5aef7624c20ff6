"""Takes a torch dataset's items apart, whatever form they have."""

import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import kdkit
from kdkit_general.edge.prepared import as_inputs

TARGET_KEYS = ("label", "labels", "target", "targets", "y")

type Arrays = dict[str, np.ndarray]
"""A lone input is under the name ""."""


@dataclass(frozen=True)
class Item:
    raw: Any
    inputs: Arrays
    target: Any
    """None if it has none."""
    id: str | None


@dataclass(frozen=True)
class Reader:
    dataset: Any
    part: str
    target_key: str | None
    prepare: Callable[[Any], Any] | None

    def read(self, index: int, seed: int) -> Item:
        """Within `own_randomness`. Whatever it draws from the global generators follows from `seed`."""
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        try:
            raw, target, name = self._parts(self.dataset[index])
            raw = _as_numpy(raw)
            inputs = as_inputs(self.prepare(raw) if self.prepare else raw)
        except Exception as error:
            raise kdkit.KdkitError(f"data.{self.part}: item {index}: {type(error).__name__}: {error}") from error
        inputs = inputs if isinstance(inputs, dict) else {"": inputs}
        return Item(raw, inputs, None if self.part == "unlabelled" else _as_numpy(target), name)

    def _parts(self, item: Any) -> tuple[Any, Any, str | None]:
        if isinstance(item, Mapping):
            key = self.target_key or next((key for key in TARGET_KEYS if key in item), None)
            kept = {name: value for name, value in item.items() if name not in (key, "id", "idx", "index")}
            inputs = (
                kept if self.prepare else {name: value for name, value in kept.items() if not isinstance(value, str)}
            )
            return inputs, item.get(key), str(_as_numpy(item["id"])) if "id" in item else None
        if not isinstance(item, tuple | list):
            return item, None, None
        if len(item) > 2:
            raise ValueError(f"it has {len(item)} parts; give (inputs, target), with several inputs in a dict")
        return item[0], item[1] if len(item) == 2 else None, None


@contextmanager
def own_randomness() -> Iterator[None]:
    """Reading leaves the global generators as it found them."""
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _as_numpy(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _as_numpy(item) for name, item in value.items()}
    if torch.is_tensor(value):
        return (value.float() if value.is_floating_point() else value).detach().cpu().numpy()
    return value if value is None or isinstance(value, str) else np.asarray(value)
