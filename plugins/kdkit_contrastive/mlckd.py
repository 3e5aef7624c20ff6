"""MLCKD's second stage."""

from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

import kdkit
from kdkit_contrastive.head import LEVEL
from kdkit_contrastive.similarities import final_embedding, similarities

FINAL = "final"


class Mlckd(kdkit.FeatureStrategy):
    """MLCKD: at each level, a view should be like and unlike the same other views as it is for the teacher."""

    name = "mlckd"
    task_kinds = ("embeddings",)

    class Options(kdkit.Options):
        temperature: PositiveFloat = 0.2
        """Of the student's similarities. The loss is not scaled by its square."""
        teacher_temperature: PositiveFloat | None = None
        """By default the same."""
        levels: Literal["all", "final"] = "all"
        """`final` leaves the branches out, which is the ablation."""
        level_weights: list[NonNegativeFloat] | None = None
        """One for each branch and then the final level; by default 1."""

    def __init__(self, options: Any, shapes: kdkit.Shapes) -> None:
        super().__init__(options, shapes)
        self.student_reads = branches = _levels_of(shapes.student) if self.options.levels == "all" else []
        for name, shape in shapes.teachers.items():
            if self.options.levels == "all" and (not branches or _levels_of(shape) != branches):
                raise kdkit.KdkitError(
                    f"the student has {len(branches)} branches and teacher '{name}' {len(_levels_of(shape))}. Give "
                    "both `head: {branches: 3}`, and the teacher `train: {freeze: backbone}`; or set `levels: final`"
                )
        self.reads = {
            name: [*branches, *["pooled"] * (shape.logits is None)] for name, shape in shapes.teachers.items()
        }
        weights = self.options.level_weights or [1.0] * (len(branches) + 1)
        if len(weights) != len(branches) + 1:
            raise kdkit.KdkitError(f"`level_weights` needs {len(branches) + 1} numbers, the last for the final level")
        self.level_weights = dict(zip([*branches, FINAL], weights, strict=True))

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        options = self.options
        weighted, statistics = [], {}
        for level, weight in self.level_weights.items():
            ours = _similarities_at(level, step.student, step) / options.temperature
            theirs = torch.stack([_similarities_at(level, teacher, step) for teacher in step.teachers.values()])
            by_teacher = kdkit.soft_kl(ours, theirs / (options.teacher_temperature or options.temperature)).mean(1)
            weighted.append(weight * by_teacher)
            statistics[level] = by_teacher.mean().detach()
        loss = kdkit.mean_over_teachers(dict(zip(step.teachers, torch.stack(weighted).sum(0), strict=True)))
        return kdkit.Loss(loss.value, loss.statistics | statistics)


def _levels_of(shape: kdkit.OutputShape) -> list[str]:
    return [name for name in shape.features if name.removeprefix(LEVEL).isdecimal()]


def _similarities_at(level: str, output: kdkit.Output, step: kdkit.Step) -> Tensor:
    return similarities(step.gather(final_embedding(output) if level == FINAL else output.features[level]))
