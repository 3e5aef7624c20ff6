"""What the checks share."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from kdkit.interfaces.task import Task
from kdkit.pipeline.components import Block, checked_choice
from kdkit.pipeline.data import Data
from kdkit.recipe.model import Choice
from kdkit.recipe.slots import SLOTS
from kdkit.store.entries import Store


def require(condition: Any, breach: str) -> None:
    """Unlike `assert`, it also holds under `python -O`."""
    if not condition:
        raise AssertionError(breach)


def require_close(one: Any, other: Any, breach: str, tolerance: float = 1e-4) -> None:
    try:
        torch.testing.assert_close(one, other, rtol=tolerance, atol=tolerance, check_dtype=False)
    except AssertionError as error:
        raise AssertionError(f"{breach}: {error}") from None


def choice_of(component: Any, kind: str, options: dict[str, Any]) -> Choice:
    """As a recipe would choose it, without its plugin being installed."""
    require(isinstance(getattr(component, "name", None), str), "a component needs a `name`")
    require(component.__doc__, "a component needs a docstring, which `kdkit plugins` shows")
    slot = {key: options.pop(key) for key in SLOTS[kind].model_fields if key in options}
    require(not set(SLOTS[kind].model_fields) & set(component.Options.model_fields), "it declares a key of kdkit's own")
    checked = component.Options(**options)
    again = component.Options.model_validate_json(json.dumps(checked.model_dump(mode="json")))
    require(again == checked, "its options must come back the same from a saved recipe")
    return Choice(component, checked, SLOTS[kind](**slot))


@contextmanager
def opened(data: Block | Choice, task: Block | Choice | None = None) -> Iterator[tuple[Data, Task]]:
    """In a store of its own."""
    source = data if isinstance(data, Choice) else checked_choice("data", data)
    chosen = task if isinstance(task, Choice) else checked_choice("task", task or source.component.default_task)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        samples = Data(source, Store(Path(folder)), chosen.component)
        yield samples, chosen.component(chosen.options, samples.spec)
