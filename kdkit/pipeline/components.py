"""Single components from their recipe blocks, for use outside a run and by other plugins."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kdkit.interfaces.data_source import DataSource
from kdkit.interfaces.networks import Network
from kdkit.interfaces.strategies import Strategy
from kdkit.interfaces.task import Task
from kdkit.interfaces.values import DataSpec, Shapes
from kdkit.pipeline.data import Data
from kdkit.pipeline.networks import build_network
from kdkit.recipe.document import Document, apply_override
from kdkit.recipe.model import Choice
from kdkit.recipe.problems import Problems
from kdkit.recipe.validation import Checker
from kdkit.registry import Registry
from kdkit.store.entries import Store
from kdkit.weights import read_origin

type Block = str | dict[str, Any]


def checked_choice(kind: str, block: Block, registry: Registry | None = None) -> Choice:
    checker = Checker(Document({kind: block}, {(): ""}), registry or Registry())
    choice = checker.required(kind)
    checker.problems.raise_if_any()
    return choice


def parse_options(model: Any, values: dict[str, Any], overrides: Sequence[str]) -> Any:
    """For a plugin's command: an `Options` class from `values` and KEY=VALUE arguments, checked as in a recipe."""
    document = Document(values, {(): ""})
    for override in overrides:
        apply_override(document, override)
    problems = Problems(document)
    if options := problems.parse(model, document.values, (), []):
        problems.require_files(options, ())
    problems.raise_if_any()
    return options


def build_model(block: Block, data: DataSpec) -> Network:
    """The model that a recipe's `student` block describes, with its `checkpoint` if it names one."""
    choice = checked_choice("student", block)
    if choice.slot.checkpoint and not data.rendering:  # a model's layers may depend on the size of its inputs
        data = replace(data, rendering=read_origin(choice.slot.checkpoint).get("rendering", {}))
    return build_network(choice, data, seed=int(torch.randint(2**31, ()))).eval()


def build_task(block: Block, data: DataSpec) -> Task:
    choice = checked_choice("task", block)
    return choice.component(choice.options, data)


def build_strategy(block: Block, shapes: Shapes, plugins: Sequence[str | Path] = ()) -> Strategy:
    """From a `logits` or `features` block. Optimise its parameters with the student's; `weight` is not applied."""
    registry = Registry(map(Path, plugins))
    name = block if isinstance(block, str) else block.get("use")
    choice = checked_choice("features" if name in registry.components("features") else "logits", block, registry)
    return choice.component(choice.options, shapes)


def open_data(block: Block) -> tuple[DataSource, dict[str, np.ndarray]]:
    """A recipe's `data` block as a run with its default task has it: the source, and each split's rows."""
    choice = checked_choice("data", block)
    data = Data(choice, Store(), checked_choice("task", choice.component.default_task).component)
    return data.source, data.rows
