"""What a run will do, worked out from one small batch. Whatever can be refused before training is refused here."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from kdkit.errors import KdkitError, suggest
from kdkit.interfaces.networks import Student, Teacher
from kdkit.interfaces.task import Task
from kdkit.interfaces.values import OutputShape, Shapes
from kdkit.pipeline.data import Data
from kdkit.pipeline.feed import ViewFeed
from kdkit.pipeline.networks import build_network, measure, seeded
from kdkit.pipeline.teacher_outputs import LiveTeacher
from kdkit.recipe.model import Recipe
from kdkit.store.entries import Store
from kdkit.training.hardware import Hardware, choose_hardware
from kdkit.training.objective import Lesson, Objective, Term
from kdkit.weights import digest_weights

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Profile:
    size: dict[str, int]
    """`parameters` and `flops`."""
    shape: OutputShape


class Plan:
    def __init__(self, recipe: Recipe, store: Store) -> None:
        self.recipe = recipe
        self.store = store
        self.data = Data(recipe.data, store)
        if len(self.data.rows["train"]) < 2 or not len(self.data.rows["val"]):
            counts = ", ".join(f"{len(rows)} {split}" for split, rows in self.data.rows.items())
            raise KdkitError(f"data: training needs at least 2 train samples and 1 for validation; there are {counts}")
        self.task: Task = recipe.task.component(recipe.task.options, self.data.spec)
        self._profile_networks()
        self.hardware = choose_hardware(recipe.run.train, self.student_profile.size["flops"])
        for name, teacher in recipe.teachers.items():
            if teacher.slot.train:  # refuses a device or precision that this machine lacks
                choose_hardware(teacher.slot.train, self.teacher_profiles[name].size["flops"])
        self.reads = sorted({name for term in self._terms() for name in term.strategy.reads})
        self._check_reads()

    def _profile_networks(self) -> None:
        sample, student = self.data.plain(self.data.rows["train"][:1], _CPU), self.student()
        if self.recipe.run.train.freeze:
            student.head()  # refuses a model that has none
        student_output, size = measure(student, partial(student, sample))
        self.student_profile = Profile(size, student_output.shape)
        self.teacher_profiles: dict[str, Profile] = {}
        self.own_weights = {"": digest_weights(student)} if student.pretrained else {}
        """Digests of the weights that constructors load by themselves, which no option covers. "" is the student."""
        for name in self.recipe.teachers:
            teacher = self.teacher(name)
            if teacher.pretrained or teacher.kind == "lookup":
                self.own_weights[name] = digest_weights(teacher)
            output, size = measure(teacher, partial(teacher.teach, sample, student_output))
            self.teacher_profiles[name] = Profile(size, output.shape)
            if output.logits is None and self.recipe.teachers[name].slot.expect is not None:
                raise KdkitError(f"teacher '{name}' gives features only, so there is no score to `expect`")
            if output.shape.logits not in (None, student_output.shape.logits):
                raise KdkitError(
                    f"teacher '{name}' gives logits of shape {output.shape.logits}, "
                    f"but the student's are {student_output.shape.logits}"
                )

    def _check_reads(self) -> None:
        for name, profile in self.teacher_profiles.items():
            for feature in set(self.reads) - set(profile.shape.features):
                raise KdkitError(
                    f"teacher '{name}' has no feature '{feature}'; {suggest(feature, profile.shape.features)}"
                )
        if self.recipe.logits and all(profile.shape.logits is None for profile in self.teacher_profiles.values()):
            raise KdkitError("`logits` needs a teacher that gives logits, and these give features only")

    def teachers_of_kind(self, *kinds: str) -> list[str]:
        return [name for name, teacher in self.recipe.teachers.items() if teacher.component.kind in kinds]

    def student(self, weights: Path | None = None) -> Student:
        return build_network(self.recipe.student, self.data.spec, self.recipe.run.seed, weights)

    def teacher(self, name: str, weights: Path | None = None) -> Teacher:
        choice = self.recipe.teachers[name]
        seed = choice.slot.seed
        if choice.component.kind == "trainable":  # it must not start as the student's twin, or as another peer's
            seed += (self.recipe.run.seed + 1) * 1000 + list(self.recipe.teachers).index(name)
        return build_network(choice, self.data.spec, seed, weights)

    def live_teacher(self, name: str, weights: Path | None) -> LiveTeacher:
        hardware = choose_hardware(self.recipe.run.train, self.teacher_profiles[name].size["flops"])
        network = self.teacher(name, weights).to(hardware.device).eval().requires_grad_(False)
        return LiveTeacher(name, network, self.reads, hardware)

    def _terms(self) -> list[Term]:
        shapes = Shapes(self.student_profile.shape, {name: p.shape for name, p in self.teacher_profiles.items()})
        with seeded(self.recipe.run.seed + 2**31):  # beyond any model's seed
            return [
                Term(name, choice.component(choice.options, shapes), choice.slot.weight)
                for name, choice in self.recipe.strategies.items()
            ]

    def distillation(self) -> Objective:
        if not self.recipe.strategies:
            return Objective(self.student(), self.task, self.recipe.task.slot.weight)
        peers = self.teachers_of_kind("trainable")
        teachers = {name: self.teacher(name) if name in peers else None for name in self.recipe.teachers}
        return Objective(self.student(), self.task, self.recipe.task.slot.weight, teachers, self._terms())

    def feed(self, hardware: Hardware, **settings: Any) -> ViewFeed:
        return ViewFeed(self.data, hardware.device, self.task.views_per_sample, **settings)

    def trial_lesson(self, size: int) -> Lesson:
        """A first batch with the teachers as they stand, trained or not."""
        rows = self.data.rows["train"][:size]
        batch = self.data.viewed(rows, 0, self.hardware.device, self.task.views_per_sample)
        names = self.teachers_of_kind("frozen", "lookup") if self.recipe.strategies else []
        return Lesson(batch, {name: self.live_teacher(name, None)(batch) for name in names})

    def try_one_step(self) -> None:
        objective = self.distillation().to(self.hardware.device)
        try:
            with self.hardware.autocast():
                total, _ = objective(self.trial_lesson(2))
        except KeyError as error:
            if not any(error.args[0] in profile.shape.features for profile in self.teacher_profiles.values()):
                raise
            raise KdkitError(
                f"a strategy looked for {error}, which is not there. It is given only the teachers' features that "
                f"strategies list in `reads` ({', '.join(self.reads) or 'none'})"
            ) from error
        total.backward()
