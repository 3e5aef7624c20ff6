"""Strategies turn a `Step` into a `Loss`. Their layers train with the student and are never deployed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import PositiveFloat
from torch import Tensor, nn

from kdkit.interfaces import component
from kdkit.interfaces.values import Loss, Shapes, Step
from kdkit.maths.divergences import soft_kl


class Strategy(component.Component, nn.Module, ABC):
    task_kinds: ClassVar[Sequence[str]] = ("classes",)
    """The kinds of task that it accepts."""

    reads: Sequence[str] = ()
    """The teachers' features that it reads. Only these are stored, and only these reach `Step.teachers`."""

    def __init__(self, options: Any, shapes: Shapes) -> None:
        super().__init__(options)

    @abstractmethod
    def forward(self, step: Step) -> Loss: ...


class LogitStrategy(Strategy):
    """A loss on predictions. It owns its gate or fusion."""


class FeatureStrategy(Strategy):
    """A loss on features. It owns its projectors."""

    reads: Sequence[str] = ("pooled",)


class TeacherWeighting(LogitStrategy):
    """A logit strategy that only decides how much each teacher counts on each sample."""

    class Options(component.Options):
        temperature: PositiveFloat = 4.0
        """Softens both sides' predictions; the loss is scaled by its square."""

    @abstractmethod
    def weights(self, step: Step) -> Tensor:
        """[batch, teachers]; each row adds up to 1, or to 0 where no teacher should be followed."""

    def divergences(self, step: Step) -> Tensor:
        """[batch, teachers]: how far the student is from each teacher."""
        return soft_kl(step.student.logits[:, None], step.teacher_logits, self.options.temperature)

    def forward(self, step: Step) -> Loss:
        return weighted_loss(step.logit_teachers, self.weights(step), self.divergences(step))


def weighted_loss(teachers: Sequence[str], weights: Tensor, distances: Tensor) -> Loss:
    """The mean over samples of the weighted distances, both [batch, teachers], with each teacher's statistics."""
    shares = weights.detach().sum(0)
    shares = shares / shares.sum().clamp_min(1e-8)
    statistics = {"unmasked": (weights > 0).sum(1).float().mean()}
    for name, share, distance in zip(teachers, shares, distances.detach().mean(0), strict=True):
        statistics[f"share/{name}"] = share
        statistics[f"distance/{name}"] = distance
    return Loss((weights * distances).sum(1).mean(), statistics)
