"""What the strategies that compare layers share: which of the student's is paired with which of each teacher's."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import kdkit

Names = str | list[str]


@dataclass(frozen=True)
class Pair:
    teacher: str
    student_layer: str
    teacher_layer: str
    student_shape: tuple[int, ...]
    teacher_shape: tuple[int, ...]


class LayerStrategy(kdkit.FeatureStrategy):
    """Sums `distance` over each teacher's pairs of layers, and averages over the teachers."""

    task_kinds = None

    class Options(kdkit.Options):
        student: Names | None = None
        """The student's layer, or several, as `kdkit layers` names them; `pooled` too."""
        teacher: Names | dict[str, Names] | None = None
        """The same for every teacher, or by teacher; then only those named take part."""

    def __init__(self, options: Any, shapes: kdkit.Shapes) -> None:
        super().__init__(options, shapes)
        chosen = self.options.teacher
        chosen = chosen if isinstance(chosen, dict) and chosen else dict.fromkeys(shapes.feature_teachers, chosen)
        for name in set(chosen) - set(shapes.teachers):
            raise kdkit.KdkitError(f"there is no teacher '{name}'; {kdkit.suggest(name, shapes.teachers)}")
        self.pairs = [pair for name, layers in chosen.items() for pair in self._pairs(shapes, name, layers)]
        self.student_reads = [pair.student_layer for pair in self.pairs]
        self.reads = {name: [pair.teacher_layer for pair in self.pairs if pair.teacher == name] for name in chosen}

    @abstractmethod
    def usual_layers(self, stages: list[str]) -> list[str]:
        """What it compares unless the recipe says, given the layers that end a model's stages."""

    @abstractmethod
    def distance(self, number: int, student: Tensor, teacher: Tensor, step: kdkit.Step) -> Tensor:
        """A scalar for `self.pairs[number]`."""

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        distances: dict[str, list[Tensor]] = {name: [] for name in self.reads}
        for number, pair in enumerate(self.pairs):
            theirs = step.teachers[pair.teacher].features[pair.teacher_layer]
            distances[pair.teacher].append(
                self.distance(number, step.student.features[pair.student_layer], theirs, step)
            )
        return kdkit.mean_over_teachers({name: torch.stack(terms).sum() for name, terms in distances.items()})

    def _pairs(self, shapes: kdkit.Shapes, name: str, named: Names | None) -> list[Pair]:
        student, teacher = shapes.student, shapes.teachers[name]
        ours, theirs = self._layers(self.options.student, student), self._layers(named, teacher)
        count = min(len(ours), len(theirs))
        if (self.options.student and len(ours) > count) or (named and len(theirs) > count):
            raise kdkit.KdkitError(
                f"the student's {ours} and {theirs} of '{name}' do not pair up; list as many of each"
            )
        return [
            Pair(name, own, other, student.of(own, "the student"), teacher.of(other, f"teacher '{name}'"))
            for own, other in zip(ours[-count:], theirs[-count:], strict=True)
        ]

    def _layers(self, named: Names | None, shape: kdkit.OutputShape) -> list[str]:
        return [named] if isinstance(named, str) else named or self.usual_layers(shape.stages) or ["pooled"]
