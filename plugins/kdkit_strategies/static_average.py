"""MAG-KD's feature term."""

from typing import Any, Literal

import torch

import kdkit
from kdkit_strategies.projectors import Projectors, pooled_features, teacher_widths


class StaticAverage(kdkit.FeatureStrategy):
    """Mean squared error between projected student features and each teacher's, all teachers counting equally."""

    name = "static_average"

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
        if self.options.projector == "mean":
            return kdkit.Loss(self.projectors(step.student, [torch.stack(pooled_features(step)).mean(0)]).mean())
        errors = self.projectors(step.student, pooled_features(step)).mean(0)
        statistics = {f"distance/{name}": e for name, e in zip(step.teachers, errors, strict=True)}
        return kdkit.Loss(errors.mean(), statistics)
