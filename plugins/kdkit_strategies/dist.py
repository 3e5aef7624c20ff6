"""DIST (Huang et al., NeurIPS 2022)."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

import kdkit


class Dist(kdkit.LogitStrategy):
    """DIST: the student's probabilities should correlate with each teacher's, across classes and across samples."""

    name = "dist"

    class Options(kdkit.Options):
        temperature: PositiveFloat = 4.0
        """Softens both sides' predictions; the loss is scaled by its square."""
        beta: NonNegativeFloat = 1.0
        """The weight of each sample's correlation across classes."""
        gamma: NonNegativeFloat = 1.0
        """The weight of each class's correlation across the batch. A batch of one has none."""

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        options = self.options
        student = (step.gather(step.student.logits) / options.temperature).softmax(1)[:, None]
        teachers = (step.gather(step.teacher_logits) / options.temperature).softmax(2)
        losses = options.beta * (1 - _correlation(student, teachers, 2).mean(0))
        if len(student) > 1:
            losses = losses + options.gamma * (1 - _correlation(student, teachers, 0).mean(1))
        return kdkit.mean_over_teachers(dict(zip(step.logit_teachers, losses * options.temperature**2, strict=True)))


def _correlation(one: Tensor, other: Tensor, axis: int) -> Tensor:
    """Pearson's; 0 where either side is constant."""
    one, other = one - one.mean(axis, keepdim=True), other - other.mean(axis, keepdim=True)
    return (one * other).sum(axis) / (one.square().sum(axis) * other.square().sum(axis)).clamp_min(1e-16).sqrt()
