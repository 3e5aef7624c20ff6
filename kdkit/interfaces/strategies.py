"""Strategies turn a `Step` into a `Loss`. Their layers train with the student and are never deployed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from kdkit.interfaces import component
from kdkit.interfaces.values import Loss, Shapes, Step
from kdkit.maths.divergences import decoupled_kl, soft_kl, standardised
from kdkit.progress import warn_once


class Strategy(component.Component, nn.Module, ABC):
    task_kinds: ClassVar[Sequence[str] | None] = ("classes",)
    """The kinds of task that it accepts; None for all."""

    default_weight: ClassVar[float] = 1.0
    """For a loss whose usual weight is far from 1."""

    reads: Sequence[str] | Mapping[str, Sequence[str]] = ()
    """The teachers' features and layers that it reads, for all or by teacher. Only these reach `Step.teachers`."""

    student_reads: Sequence[str] = ()
    """The student's layers that it reads. The student's own features, such as `pooled`, are always there."""

    def __init__(self, options: Any, shapes: Shapes) -> None:
        super().__init__(options)

    @classmethod
    def suits(cls, options: Any, task_kind: str) -> bool:
        return cls.task_kinds is None or task_kind in cls.task_kinds

    @abstractmethod
    def forward(self, step: Step) -> Loss: ...


class LogitStrategy(Strategy):
    """A loss on predictions. It owns its gate or fusion."""


class FeatureStrategy(Strategy):
    """A loss on features. It owns its projectors."""

    reads: Sequence[str] | Mapping[str, Sequence[str]] = ("pooled",)


class TeacherWeighting(LogitStrategy):
    """A logit strategy that only decides how much each teacher counts on each sample."""

    class Options(component.Options):
        temperature: PositiveFloat = 4.0
        """Softens both sides' predictions; the loss is scaled by its square."""
        divergence: Literal["task", "kl", "dkd"] = "task"
        """The task's own, which for classes is `kl`. `dkd` weighs the label and the other classes apart."""
        standardise: bool = False
        """Gives each row of logits mean 0 and deviation 1 first; `temperature: 2` is usual with it."""
        dkd_alpha: NonNegativeFloat = 1.0
        """The weight of the label against the rest."""
        dkd_beta: NonNegativeFloat = 8.0
        """The weight of the other classes among themselves."""

    def __init__(self, options: Any, shapes: Shapes) -> None:
        super().__init__(options, shapes)
        if self.options.divergence == "dkd" and shapes.student.logits == (2,):
            warn_once("With two classes DKD has no other classes to compare, so `dkd_beta` has no effect.")

    @classmethod
    def suits(cls, options: Any, task_kind: str) -> bool:
        needs_softmax = options.divergence != "task" or options.standardise
        return super().suits(options, task_kind) and (task_kind == "classes" or not needs_softmax)

    @abstractmethod
    def weights(self, step: Step) -> Tensor:
        """[batch, teachers]; each row adds up to 1, or to 0 where no teacher should be followed."""

    def divergences(self, step: Step) -> Tensor:
        """[batch, teachers]: how far the student is from each teacher."""
        options, student, teachers = self.options, step.student.logits[:, None], step.teacher_logits
        if options.standardise:
            student, teachers = standardised(student), standardised(teachers)
        if options.divergence != "dkd":
            divergence = soft_kl if options.divergence == "kl" else step.divergence
            return divergence(student, teachers, options.temperature)

        def decoupled(target: Tensor) -> Tensor:
            # Where there is no label, each teacher's own answer stands in for it.
            label = torch.where(step.batch.labelled[:, None], target[:, None], teachers.argmax(2))
            on_label, among_others = decoupled_kl(student, teachers, label, options.temperature)
            return options.dkd_alpha * on_label + options.dkd_beta * among_others

        return step.batch.over_labels(decoupled)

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


def mean_over_teachers(distances: Mapping[str, Tensor]) -> Loss:
    """The mean of one scalar a teacher, with each as a statistic."""
    statistics = {f"distance/{name}": distance.detach() for name, distance in distances.items()}
    return Loss(torch.stack(list(distances.values())).mean(), statistics)
