"""For a user's own dataset: inputs that are already prepared, or that the user's function prepares."""

import importlib
import json
from typing import Any, Dict, List, Tuple

import numpy as np


def as_inputs(value: Any) -> Any:
    """An array or a dict of them, with floats as float32."""
    if isinstance(value, dict):
        return {name: as_inputs(item) for name, item in value.items()}
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise ValueError("an input is an array of numbers, not {:.60}".format(repr(value)))
    return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array


class Preparer:
    def __init__(self, settings: Dict[str, Any]) -> None:
        name = settings["function"]
        self._own = name and getattr(importlib.import_module(".own", __name__), name)

    def prepare(self, raw: Any) -> Tuple[Any, None]:
        return as_inputs(self._own(raw) if self._own else raw), None

    def read(self, path: str) -> List[Tuple[str, Any]]:
        """One sample: an .npy array, an .npz of named ones, or either as JSON."""
        if path.lower().endswith(".json"):
            with open(path, "rb") as file:
                value = json.loads(file.read())
            return [(path, {key: _as_raw(value[key]) for key in value} if isinstance(value, dict) else _as_raw(value))]
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return [(path, loaded)]
        with loaded:
            return [(path, {name: loaded[name] for name in loaded.files})]


def _as_raw(value: Any) -> Any:
    return value if isinstance(value, str) else np.asarray(value)
