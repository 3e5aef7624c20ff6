"""MAG-KD's feature term."""

from typing import Any, Literal

import torch

import kdkit
from kdkit_strategies.projectors import Projectors, pooled_features, teacher_widths


class StaticAverage(kdkit.FeatureStrategy):
    """Mean squared error between projected student features and each teacher's, all teachers counting equally."""

    name = "static_average"
    task_kinds = None

    class Options(kdkit.Options):
        projector: Literal["per_teacher", "mean"] = "per_teacher"
        """One projector for each teacher, or one aimed at the mean of their features, which needs equal widths."""

    def __init__(self, options: Any, shapes: kdkit.Shapes) -> None:
        super().__init__(options, shapes)
        named = teacher_widths(shapes)
        widths = list(named.values())
        if self.options.projector == "mean":
            if len(set(widths)) > 1:
                raise kdkit.KdkitError(f"`projector: mean` needs teachers of one feature width, and these have {named}")
            widths = widths[:1]
        self.projectors = Projectors(shapes.student, widths)

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        pooled = pooled_features(step)
        if self.options.projector == "mean":
            return kdkit.Loss(self.projectors(step.student, [torch.stack(list(pooled.values())).mean(0)]).mean())
        errors = self.projectors(step.student, pooled.values()).mean(0)
        return kdkit.mean_over_teachers(dict(zip(pooled, errors, strict=True)))
