"""Maps the student's pooled features to a teacher's, where they can be compared."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

import kdkit


def pooled_width(shape: kdkit.OutputShape, owner: str) -> int:
    pooled = shape.features.get("pooled")
    if pooled is None or len(pooled) != 1:
        raise kdkit.KdkitError(
            f"this strategy needs a `pooled` vector from {owner}, whose features are {shape.features}"
        )
    return pooled[0]


def teacher_widths(shapes: kdkit.Shapes) -> dict[str, int]:
    return {name: pooled_width(shape, f"teacher '{name}'") for name, shape in shapes.feature_teachers.items()}


class Projectors(nn.Module):
    def __init__(self, student: kdkit.OutputShape, widths: Iterable[int]) -> None:
        super().__init__()
        inputs = pooled_width(student, "the student")
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width)) for width in widths
        )

    def forward(self, student: kdkit.Output, targets: Iterable[Tensor]) -> Tensor:
        """[batch, targets]: each sample's mean squared error to each target."""
        pooled = student.features["pooled"]
        errors = [(layer(pooled) - target).square().mean(1) for layer, target in zip(self.layers, targets, strict=True)]
        return torch.stack(errors, dim=1)


def pooled_features(step: kdkit.Step) -> dict[str, Tensor]:
    return {name: teacher.features["pooled"] for name, teacher in step.teachers.items() if teacher.features}
