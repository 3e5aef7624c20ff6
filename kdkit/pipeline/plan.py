"""What a run will do, worked out from one small batch. Whatever can be refused before training is refused here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from kdkit.errors import KdkitError, blaming
from kdkit.interfaces.networks import Student, Teacher
from kdkit.interfaces.task import Task
from kdkit.interfaces.values import Shapes
from kdkit.pipeline.agreement import ScoredByAgreement
from kdkit.pipeline.crew import Crew
from kdkit.pipeline.data import Data
from kdkit.pipeline.feed import ViewFeed
from kdkit.pipeline.lineage import Lineage
from kdkit.pipeline.networks import build_network, seeded, teacher_seed
from kdkit.pipeline.profiles import Profile, profile_student, profile_teacher
from kdkit.pipeline.teacher_outputs import LiveTeacher
from kdkit.recipe.model import Recipe
from kdkit.recipe.slots import Training
from kdkit.store.entries import Store
from kdkit.store.fingerprint import fingerprint
from kdkit.training.hardware import Hardware, choose_hardware
from kdkit.training.objective import Objective, Term

STUDENT = ""  # the one name that no teacher can have


class Models:
    """A recipe's data and models, measured."""

    def __init__(self, recipe: Recipe, store: Store) -> None:
        self.recipe = recipe
        self.store = store
        self.reads: dict[str, list[str]] = {}
        """For each teacher and `STUDENT`: the features and layers that strategies read."""
        self.profiles: dict[str, Profile] = {}
        self.lineage = Lineage(recipe.data)
        for name, choice in {STUDENT: recipe.student, **recipe.teachers}.items():
            self.lineage.add(_described(name), choice.files())
        self._measure()
        known = len(self.lineage)
        for name, profile in self.profiles.items():
            self.lineage.add(_described(name), profile.files_read)
        if len(self.lineage) > known:  # a factory has loaded an earlier run's model, which may change the splits
            self._measure()

    def _measure(self) -> None:
        recipe = self.recipe
        self._data = data = Data(recipe.data, self.store, recipe.task.component, self.lineage.split)
        _check_enough_data(recipe, data)
        self.lineage.compare_with(data)
        self.task: Task = recipe.task.component(recipe.task.options, data.spec)
        with blaming("student"):
            student = self.student()
            if recipe.run.train.freeze:
                student.head()  # refuses a model that has none
            self.profiles[STUDENT], output = profile_student(student, recipe.student, data)
        self.data = self.profiles[STUDENT].data
        self.task.check(data.source.samples.targets[data.labelled("train")], tuple(output.logits.shape[1:]))
        for name, choice in recipe.teachers.items():
            with blaming(_described(name)):
                teacher = self.teacher(name)
                if choice.slot.train and choice.slot.train.freeze:
                    teacher.head()
                self.profiles[name] = profile_teacher(teacher, choice, data, output, self.task.learns_from_labels)

    def teachers_of_kind(self, *kinds: str) -> list[str]:
        return [name for name, teacher in self.recipe.teachers.items() if teacher.kind in kinds]

    def student(self, weights: Path | None = None) -> Student:
        network = build_network(self.recipe.student, self._data.spec, self.recipe.run.seed, weights, self._data.example)
        return self._tapped(network, STUDENT)

    def teacher(self, name: str, weights: Path | None = None) -> Teacher:
        choice = self.recipe.teachers[name]
        seed = teacher_seed(choice, self.recipe.run.seed, list(self.recipe.teachers).index(name))
        student = self.student() if choice.component.kind == "trainable" else None
        return self._tapped(build_network(choice, self._data.spec, seed, weights, self._data.example, student), name)

    def _tapped(self, network: Any, name: str) -> Any:
        for layer in self.reads.get(name, ()):
            if layer not in (shape := self.profiles[name].shape).features:
                network.taps[layer] = shape.layers[layer]
        return network


class Plan(Models):
    def __init__(self, recipe: Recipe, store: Store, crew: Crew | None = None) -> None:
        super().__init__(recipe, store)
        self.crew = crew or Crew()
        self.hardware = self.hardware_for(STUDENT, recipe.run.train)
        for name, teacher in recipe.teachers.items():
            if teacher.slot.train:  # refuses a device or precision that this machine lacks
                self.hardware_for(name, teacher.slot.train)
        self._check_processes()
        self._check_logit_teachers()
        self.reads = self._gather_reads()
        for name in recipe.teachers if recipe.strategies else ():
            if (reason := self.profiles[name].why_features_only) and not self.reads[name]:
                raise KdkitError(_of_no_use(name, reason))
        if self.task.learns_from_labels and not self.data.has_labels:
            self.task = cast("Task", ScoredByAgreement(self.task, self._references()))

    def hardware_for(self, name: str, training: Training) -> Hardware:
        return choose_hardware(training, self.profiles[name].size["flops"], self.data.spec.needs_full_precision)

    def _references(self) -> list[Callable[[], LiveTeacher]]:
        """The teachers that a student without labels is compared with."""
        for name, teacher in self.recipe.teachers.items():
            if teacher.slot.expect:
                raise KdkitError(f"teacher '{name}' has no score to `expect`, since the data has no labels")
        if names := [name for name in self.teachers_of_kind("frozen", "lookup") if self.profiles[name].shape.logits]:
            return [partial(self.live_teacher, name, None) for name in names]
        raise KdkitError("the data has no labels, so the student needs a trained teacher that gives logits")

    def fingerprints(self) -> dict[str, str]:
        """One for each part of the recipe, with what that part reads: together, which run this is."""
        read = {f"teachers.{name}" if name else "student": p.own_weights for name, p in self.profiles.items()}
        read["data"] = f"{self.data.source.contents} {self.data.split_digest}"
        return {key: fingerprint(block, read.get(key)) for key, block in self.recipe.identities().items()}

    def _check_processes(self) -> None:
        trainings = {"train": (self.recipe.run.train, self.data.rows["train"])}
        for name, teacher in self.recipe.teachers.items():
            if teacher.slot.train:
                trainings[f"teachers.{name}.train"] = (teacher.slot.train, self.data.supervised_rows)
        for key, (training, rows) in trainings.items():
            processes = self.crew.launch.count if self.crew.launch else training.devices
            if training.devices > 1 and not self.crew.launch and "__main__:" in self.recipe.to_yaml():
                raise KdkitError(f"{key}.devices: other processes cannot reach `__main__`; move that code to a module")
            if processes > 1 and len(rows) // math.ceil(len(rows) / training.batch_size) < 2 * processes:
                raise KdkitError(f"{key}.batch_size: {processes} processes need batches of {2 * processes} or more")

    def _check_logit_teachers(self) -> None:
        silent = [name for name in self.recipe.teachers if self.profiles[name].shape.logits is None]
        for name in silent:
            if self.recipe.teachers[name].slot.expect is not None and self.task.learns_from_labels:
                raise KdkitError(f"teacher '{name}' gives features only, so there is no score to `expect`")
        if self.recipe.logits and len(silent) == len(self.recipe.teachers):
            reasons = [_of_no_use(n, reason) for n in silent if (reason := self.profiles[n].why_features_only)]
            heading = "`logits` needs a teacher that gives logits, and these give features only"
            raise KdkitError("\n  ".join([heading, *reasons]))

    def _gather_reads(self) -> dict[str, list[str]]:
        reads: dict[str, set[str]] = {name: set() for name in self.profiles}
        for term in self._terms():
            wanted = term.strategy.reads
            with blaming(term.name):
                if not isinstance(wanted, Mapping):
                    wanted = dict.fromkeys(self._shapes().feature_teachers, wanted) if wanted else {}
                for name, features in {STUDENT: term.strategy.student_reads, **wanted}.items():
                    for feature in features:
                        self.profiles[name].shape.of(feature, _described(name))
                        reads[name].add(feature)
        return {name: sorted(features) for name, features in reads.items()}

    def _shapes(self) -> Shapes:
        teachers = {name: self.profiles[name].shape for name in self.recipe.teachers}
        return Shapes(self.profiles[STUDENT].shape, teachers, len(self.data.rows["train"]))

    def _terms(self) -> list[Term]:
        terms = []
        with seeded(self.recipe.run.seed + 2**31):  # beyond any model's seed
            for name, choice in self.recipe.strategies.items():
                with blaming(name):
                    terms.append(Term(name, choice.component(choice.options, self._shapes()), choice.slot.weight))
        return terms

    def live_teacher(self, name: str, weights: Path | None) -> LiveTeacher:
        profile = self.profiles[name]
        hardware = self.hardware_for(name, self.recipe.run.train)
        if self.data.spec.needs_full_precision:  # what it teaches must be what it was scored on
            hardware = replace(hardware, precision="fp32")
        return LiveTeacher(name, self.teacher(name, weights), self.reads[name], hardware, profile.data, profile.aligned)

    def distillation(self) -> Objective:
        if not self.recipe.strategies:
            return Objective(self.student(), self.task, self.recipe.task.slot.weight)
        peers = self.teachers_of_kind("trainable")
        teachers = {name: self.teacher(name) if name in peers else None for name in self.recipe.teachers}
        return Objective(self.student(), self.task, self.recipe.task.slot.weight, teachers, self._terms())

    def feed(self, taught: bool, cycle: int | None = None) -> ViewFeed:
        """Without teachers there are only the labelled samples, gone round for as many steps."""
        rows, device, copies = self.data.rows["train"], self.hardware.device, self.task.views_per_sample
        if not taught:
            return ViewFeed(self.data, self.data.supervised_rows, device, copies, cycle=cycle, length=len(rows))
        peers = {name: self.profiles[name].data for name in self.teachers_of_kind("trainable")}
        return ViewFeed(self.data, rows, device, copies, cycle=cycle, peers=peers)

    def trial_feed(self) -> ViewFeed:
        """With the teachers as they stand, trained or not."""
        feed = self.feed(taught=bool(self.recipe.strategies))
        for name in self.teachers_of_kind("frozen", "lookup") if self.recipe.strategies else []:
            feed.live[name] = self.live_teacher(name, None)
        return feed

    def try_one_step(self) -> None:
        objective = self.distillation().to(self.hardware.device)
        lesson = self.trial_feed().lesson(np.arange(2), 0)
        try:
            with self.hardware.autocast():
                total, _ = objective(lesson)
        except KeyError as error:
            shapes = [profile.shape for profile in self.profiles.values()]
            if not any(error.args[0] in shape.features | shape.layers for shape in shapes):
                raise
            raise KdkitError(
                f"a strategy looked for {error}, which is not there. It is given only the teachers' features that "
                "strategies list in `reads`, and the student's layers that they list in `student_reads`"
            ) from error
        total.backward()


def _described(name: str) -> str:
    return f"teacher '{name}'" if name else "the student"


def _check_enough_data(recipe: Recipe, data: Data) -> None:
    if len(contents := data.source.samples.contents) > 1 and (contents == contents[0]).all():
        raise KdkitError(
            f"data: all {len(contents)} samples are the same once they are read, so none can be told apart"
        )
    if recipe.task.component.learns_from_labels and not data.has_labels and not data.spec.classes:
        raise KdkitError(
            f"data: no sample has a label, and nothing names the outputs that the task '{recipe.task.name}' is to learn"
        )
    learns_alone = not recipe.strategies or recipe.run.baseline or any(t.slot.train for t in recipe.teachers.values())
    train = len(data.supervised_rows if learns_alone else data.rows["train"])
    if train < 2 or not len(data.rows["val"]):
        task = recipe.task.component
        labelled = " labelled" if task.learns_from_labels and learns_alone else ""
        copies = f", beside {len(data.duplicates)} held-out copies of training samples" if data.duplicates else ""
        counts = f"{train} train and {len(data.rows['val'])} val{copies}"
        raise KdkitError(f"data: this recipe needs at least 2{labelled} train samples and 1 val; there are {counts}")
    if recipe.task.component.views_per_sample > 1:
        if data.source.views == "none":
            raise KdkitError(
                f"the task '{recipe.task.name}' compares views of a sample, and this data's are all the same"
            )
        if recipe.run.train.batch_size < 2:
            raise KdkitError(f"train.batch_size: the task '{recipe.task.name}' needs at least 2")


def _of_no_use(name: str, reason: str) -> str:
    return (
        f"teacher '{name}' cannot teach these classes: {reason}. Name its classes with `classes`, give it a new head "
        "with `train: {freeze: backbone}`, or use it in a `features` strategy"
    )
