"""A run folder, opened: its models, its task and its data."""

import copy
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from kdkit.errors import KdkitError, first_few, suggest
from kdkit.files import read_json
from kdkit.idle_options import tolerating_idle_options
from kdkit.interfaces.data_source import Samples
from kdkit.interfaces.networks import Student, Teacher
from kdkit.interfaces.task import Task
from kdkit.interfaces.values import Batch, DataSpec, Output
from kdkit.pipeline.code_record import recorded_digest, require_same_answers, require_same_files, require_same_outputs
from kdkit.pipeline.data import Data
from kdkit.pipeline.networks import build_network, teacher_seed
from kdkit.pipeline.run_folder import RunFolder
from kdkit.pipeline.scoring import Exam
from kdkit.pipeline.splits import Splits, split_for_scoring, split_for_training
from kdkit.pipeline.stored_splits import StoredSplits
from kdkit.recipe.document import apply_override, read_document
from kdkit.recipe.model import Choice
from kdkit.recipe.validation import Checker
from kdkit.registry import Registry
from kdkit.scaffolds.recipe import fitting_recipe
from kdkit.store.entries import Store
from kdkit.store.fingerprint import fingerprint
from kdkit.text_tables import plain_name
from kdkit.training.hardware import choose_device

type PathLike = str | os.PathLike[str]

INITIAL = "initial"
"""The student as it was before its first step."""


class SavedRun:
    """A run folder is data, so the code that its recipe names runs only if the caller names it too, or trusts it."""

    def __init__(
        self, path: PathLike, plugins: Sequence[PathLike] = (), trust: bool = False, overrides: Sequence[str] = ()
    ) -> None:
        self.folder = RunFolder(Path(path))
        record = self.folder.read_record()
        self.spec = DataSpec(**record["data"])
        self._document = read_document(self.folder.recipe)
        self._own_data = copy.deepcopy(self._document.values["data"])
        self._is_overridden = bool(overrides)
        self._trust = trust
        self.registry = Registry(map(Path, [*plugins, *(self._document.values["plugins"] if trust else [])]))
        self._rendering: dict[str, Any] = {}
        self._fitted: dict[str, Any] = record.get("fitted", {})
        if source := self.registry.components("data").get(self._own_data["use"]):
            self._own_data = source.former_defaults(self._own_data) | self._own_data
            self._document.values["data"] = copy.deepcopy(self._own_data) | self._fitted
        for override in overrides:
            self._require_changeable(override)
            apply_override(self._document, override)
            if (key := override.partition("=")[0].removeprefix("data.")) in self.spec.rendering and self.spec.rendering[
                key
            ]:
                self._rendering[key] = self._document.values["data"][key]

    def data_block_for(self, path: Path) -> list[str]:
        """The overrides that put this data in place of the run's, by another source if the run's takes no path."""
        if "path" in self._document.values["data"]:
            return [f"data.path={json.dumps(str(path))}"]
        return [f"data={json.dumps({key: fitting_recipe(path)['data'][key] for key in ('use', 'path')})}"]

    def _require_changeable(self, override: str) -> None:
        block, _, key = override.partition("=")[0].partition(".")
        keys = self.choice("task").component.scoring_options if block != "data" else ()
        if block != "data" and not (block == "task" and key.partition(".")[0] in keys):
            others = "".join(f", `task.{key}`" for key in keys)
            raise KdkitError(f"'{override}': only `data`{others} can be changed once a run is trained")

    def models(self) -> list[str]:
        names = ["student", "baseline", *(f"teachers/{name}" for name in self._document.values["teachers"])]
        return [name for name in names if self.folder.weights(name).is_file()]

    def loaded_teachers(self) -> list[str]:
        """Those with scores that the run did not train. Their weights are wherever its recipe says."""
        result = read_json(self.folder.result) if self.folder.result.is_file() else {"teachers": {}}
        scored = [f"teachers/{name}" for name, teacher in result["teachers"].items() if "val" in teacher]
        return [model for model in scored if model not in self.models()]

    def model_choice(self, model: str) -> Choice:
        if model in self.loaded_teachers():
            return self.choice(*model.split("/"), files_needed=True)
        if model not in (known := [*self.models(), *self.loaded_teachers(), INITIAL]):
            raise KdkitError(f"{self.folder.path} has no weights for '{model}'; {suggest(model, known)}")
        return self.choice(*model.split("/")) if model.startswith("teachers/") else self.choice("student")

    def network(self, model: str = "student", data: Data | None = None) -> Any:
        """In eval mode. A teacher that reads the student's features comes joined to the student."""
        choice, example = self.model_choice(model), data.example if data else None
        seed, teachers = self._document.values["seed"], list(self._document.values["teachers"])
        if choice.is_teacher:  # the seed also decides whatever random tensors a model keeps outside its weights
            seed = teacher_seed(choice, seed, teachers.index(model.removeprefix("teachers/")))
        if model == INITIAL or model in self.loaded_teachers():
            require_same_files(self.folder, model, choice)
            return build_network(choice, self.spec, seed, None, example).eval()
        student = self.network() if model.startswith("teachers/") and choice.component.kind == "trainable" else None
        network = build_network(choice, self.spec, seed, self.folder.weights(model), example, student)
        require_same_outputs(self.folder, model, network)
        network = Joined(student, network) if student else network
        network.rendering |= self._rendering  # the user's word, over what the weights were trained on
        return network.eval()

    def module(self, model: str = "student") -> nn.Module:
        """The bare module. It names its weights, so that a run which it teaches knows what it has been trained on."""
        module: Any = self.network(model).bare()
        if self.folder.weights(model).is_file():
            module.kdkit_weights = str(self.folder.weights(model).resolve())
        return module

    def task(self, data: Data) -> Task:
        choice = self.choice("task")
        return choice.component(choice.options, data.spec)

    def deployer(self, block: dict[str, Any], name: str, overrides: Sequence[str]) -> Choice:
        """`name` is what the user called it."""
        self._document.values["deploy"] = copy.deepcopy(block)
        self._document.origins = {(): f"--to {name}"}
        for override in overrides:
            apply_override(self._document, f"deploy.{override}")
        return self.choice("deploy")

    def data(self) -> Data:
        """With its labels renumbered to the run's classes, which are matched by name."""
        task, choice, stored = self.choice("task").component, self.choice("data"), StoredSplits.read(self.folder)

        def split(samples: Samples, shares: dict[str, float], seed: int, by_label: bool) -> Splits:
            if "data" in self._document.moved and not self._is_overridden and (stored.of(samples, False) == "").all():
                raise KdkitError(f"the data of {self.folder.path} has moved; name it with data.path or its like")
            known = stored.of(samples, choice.reads_as(self._own_data | self._fitted))
            if by_label or (known != "").all():
                return split_for_scoring(samples, known)
            # A probe is fitted on this data and tuned on its val, so it needs a test split that chooses nothing.
            return split_for_training(samples, shares | {"test": shares["test"] or shares["val"]}, seed, False, known)

        with tolerating_idle_options():
            data = Data(choice, Store(), task, split)
        if changed := [key for key, value in self.spec.details.items() if data.spec.details.get(key) != value]:
            raise KdkitError(f"this data differs in {first_few(changed)} from what the run was trained on")
        data.compare_with_earlier(self.spec, stored.trained_groups)
        if task.learns_from_labels and data.spec.classes != self.spec.classes:
            data.source.samples = replace(data.source.samples, targets=self._renumbered(data, task.numbers_classes))
            data.spec = replace(data.spec, classes=self.spec.classes)
        return data

    def require_same_answers(self) -> None:
        """After an edit to the user's code, the student must still answer its validation samples as it did."""
        code = [self.choice(kind).users_code() for kind in ("data", "task", "student")]
        if not any(code) or fingerprint(code) == recorded_digest(self.folder) or not self.folder.result.is_file():
            return
        try:
            own = SavedRun(self.folder.path, self.registry.files, self._trust) if self._is_overridden else self
            data = own.data()
        except KdkitError:  # its own data is gone, and other data has been named
            return
        network, device = own.network("student", data), choose_device()
        exam = Exam(network.to(device), own.task(data), data.rendered(network.rendering), device, "the student")
        require_same_answers(self.folder, exam)

    def _renumbered(self, data: Data, are_numbers: bool) -> np.ndarray:
        samples, classes = data.source.samples, data.spec.classes
        by_plain_name = {plain_name(name): name for name in self.spec.classes}
        classes = [name if name in self.spec.classes else by_plain_name.get(plain_name(name), name) for name in classes]
        if samples.targets.ndim > 2:
            raise KdkitError(
                f"this data has {first_few(classes)}, and must have the run's in order: {first_few(self.spec.classes)}"
            )
        if samples.targets.ndim > 1 and not are_numbers:  # a column for each name
            if unknown := sorted(set(classes) ^ set(self.spec.classes)):
                raise KdkitError(f"this data and the run differ in the outputs {first_few(unknown)}")
            return samples.targets[:, [classes.index(name) for name in self.spec.classes]]
        numbers = {name: number for number, name in enumerate(self.spec.classes)}
        used = [classes[label] for label in np.unique(samples.targets[samples.has_label])]
        if unknown := [name for name in used if name not in numbers]:
            raise KdkitError(f"this data has classes that the run never learned: {first_few(unknown)}")
        return np.array([numbers.get(name, 0) for name in classes] or [0])[samples.targets]

    def choice(self, kind: str, *name: str, files_needed: bool = False) -> Choice:
        checker = Checker(self._document, self.registry, files_needed or kind in ("data", "deploy"), self._trust)
        block = self._document.values[kind]
        choice = checker.choice(kind, block[name[0]] if name else block, (kind, *name))
        try:
            checker.problems.raise_if_any()
        except KdkitError as error:
            if (files := self._document.values["plugins"]) and not self._trust:
                raise KdkitError(
                    f"{error}\nThis run used the plugin files {first_few(files)}. "
                    "If it needs them and you trust them, add --trust, or name them with --plugin (`plugins=`)"
                ) from None
            raise
        return choice


class Joined(Student):
    """A trainable teacher with the student whose features it reads. Exporting drops what its logits do not need."""

    name = "joined"

    def __init__(self, student: Student, peer: Teacher) -> None:
        super().__init__(None, student.data)
        self.rendering = student.rendering
        self.module = _Both(student, peer)

    def forward(self, batch: Batch) -> Output:
        return self.module.taught(batch)

    def bare(self) -> nn.Module:
        return self.module


class _Both(nn.Module):
    def __init__(self, student: Student, peer: Teacher) -> None:
        super().__init__()
        self.student = student
        self.peer = peer

    def taught(self, batch: Batch) -> Output:
        return self.peer.teach(batch, self.student(batch))

    def forward(self, inputs: Any) -> Tensor:
        return self.taught(Batch.of(inputs)).logits
