"""The values that data sources, models and strategies hand to each other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

Inputs = Tensor | dict[str, Tensor]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class DataSpec:
    """What a model is built from. It is saved with the run, so a model loads without its data."""

    classes: list[str]
    details: dict[str, Any] = field(default_factory=dict)
    """JSON values particular to the kind of data, such as a skeleton's joints."""


@dataclass(frozen=True)
class Batch:
    inputs: Any
    """A tensor, or a dict of them."""
    ids: Sequence[str]
    target: Tensor
    labelled: Tensor
    """False where `target` is a placeholder."""
    lengths: Tensor | None = None
    contexts: Sequence[Any] | None = None
    """What `prepare` passes on to `decode` for each sample, if anything."""

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Output:
    logits: Any
    """The prediction tensor, or None from a teacher that gives features only."""
    features: dict[str, Tensor] = field(default_factory=dict)
    """`pooled` is the vector in front of the head."""
    auxiliary: Sequence[Tensor] = ()
    """Further predictions, which the task supervises too."""

    def float(self) -> Output:
        return Output(
            None if self.logits is None else self.logits.float(),
            {name: feature.float() for name, feature in self.features.items()},
            [prediction.float() for prediction in self.auxiliary],
        )

    @property
    def shape(self) -> OutputShape:
        return OutputShape(
            None if self.logits is None else tuple(self.logits.shape[1:]),
            {name: tuple(feature.shape[1:]) for name, feature in self.features.items()},
        )


@dataclass(frozen=True)
class OutputShape:
    """The shapes in an `Output`, without the batch axis."""

    logits: Shape | None
    features: dict[str, Shape]


@dataclass(frozen=True)
class Shapes:
    """Measured from one batch, so that a strategy can size its layers."""

    student: OutputShape
    teachers: dict[str, OutputShape]


@dataclass(frozen=True)
class Step:
    """All that a strategy sees of one training step. Every tensor is float32, whatever the precision."""

    batch: Batch
    student: Output
    teachers: dict[str, Output]
    progress: float
    """From 0 at the first step to 1 at the last."""
    supervised: Callable[[Tensor], Tensor]
    """The task's loss for any logits on this batch."""
    gather: Callable[[Tensor], Tensor] = lambda tensor: tensor
    """Joins a tensor's rows from all ranks, with gradients."""

    @cached_property
    def logit_teachers(self) -> list[str]:
        """The teachers in `teacher_logits`, in order."""
        return [name for name, output in self.teachers.items() if output.logits is not None]

    @cached_property
    def teacher_logits(self) -> Tensor:
        """[batch, teachers, ...], without the teachers that give features only."""
        return torch.stack([self.teachers[name].logits for name in self.logit_teachers], dim=1)


@dataclass(frozen=True)
class Loss:
    value: Tensor
    statistics: dict[str, Tensor] = field(default_factory=dict)
    """Scalars that are averaged over each epoch and logged. End a name with `/<teacher>` if it is about one."""
