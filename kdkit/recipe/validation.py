"""Checks a document against the components that it names, and reports all its mistakes together."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kdkit.errors import KdkitError, suggest
from kdkit.recipe.document import Document, KeyPath, RecipeSource, read_document
from kdkit.recipe.model import Choice, Recipe
from kdkit.recipe.problems import Problems
from kdkit.recipe.slots import PARTS, SLOTS, RunSlot, Training
from kdkit.registry import KINDS, Registry

BLOCKS = ("data", "task", "teachers", "student", "logits", "features", "deploy")
# It becomes a file's name, also on Windows.
TEACHER_NAME = re.compile(r"(?!(aux|con|nul|prn|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,63}", re.IGNORECASE | re.ASCII)


def load_recipe(source: RecipeSource, overrides: Sequence[str] = ()) -> Recipe:
    document = read_document(source, overrides)
    files = document.values.get("plugins")
    files = [Path(file) for file in files if isinstance(file, str)] if isinstance(files, list) else []
    checker = Checker(document, Registry(file for file in files if file.exists()))
    return checker.recipe()


class Checker:
    def __init__(self, document: Document, registry: Registry, files_needed: bool = True) -> None:
        self.values = document.values
        self.registry = registry
        self.files_needed = files_needed
        self.problems = Problems(document)

    def recipe(self) -> Recipe:
        values = self.values
        own = {key: value for key, value in values.items() if key not in BLOCKS}
        if run := self.problems.parse(RunSlot, own, (), [*BLOCKS, "extends"]):
            self.problems.require_files(run, ())
        data, student = self.required("data"), self.required("student")
        recipe = Recipe(
            run=run,
            data=data,
            task=self._task(data),
            teachers=self._teachers(),
            student=student,
            logits=self._several("logits"),
            features=self._several("features"),
            deploy=self._several("deploy"),
            registry=self.registry,
        )
        self._check_fit(recipe)
        self.problems.raise_if_any()
        return recipe

    def required(self, kind: str) -> Any:
        if self.values.get(kind) is None:
            return self.problems.add((kind,), "this key is required")
        return self.choice(kind, self.values[kind], (kind,))

    def choice(self, kind: str, block: Any, path: KeyPath) -> Any:
        """The `Choice`, or None once its mistakes are noted."""
        block = {"use": block} if isinstance(block, str) else block
        if not isinstance(block, dict) or "use" not in block:
            names = ", ".join(self.registry.components(kind))
            return self.problems.add(path, f"needs `use:` with the name of a {KINDS[kind].noun} ({names})")
        slot_model, part_keys = SLOTS[kind], PARTS.get(kind, ())
        core_keys = {"use", *slot_model.model_fields, *part_keys}
        slot = self.problems.parse(slot_model, {k: block[k] for k in slot_model.model_fields if k in block}, path, [])
        parts = {key: self.choice(key, block[key], (*path, key)) for key in part_keys if block.get(key) is not None}
        try:
            component = self.registry.find(kind, block["use"])
        except KdkitError as error:
            return self.problems.add((*path, "use"), str(error))
        if taken := core_keys & set(component.Options.model_fields):
            return self.problems.add(path, f"'{component.name}' declares `{min(taken)}`, a key that kdkit itself reads")
        own = {key: value for key, value in block.items() if key not in core_keys}
        options = self.problems.parse(component.Options, own, path, core_keys - {"use"})
        for checked in filter(None, (options, slot) if self.files_needed else ()):
            self.problems.require_files(checked, path, getattr(slot, "hint", None))
        return Choice(component, options, slot, parts) if options and slot and all(parts.values()) else None

    def _task(self, data: Choice | None) -> Any:
        """Without `use`, it is the data's own; and unknown, if the data block is wrong."""
        block = {} if self.values.get("task") is None else self.values["task"]
        if isinstance(block, dict) and "use" not in block:
            return data and self.choice("task", block | {"use": data.component.default_task}, ("task",))
        return self.choice("task", block, ("task",))

    def _several(self, kind: str) -> list[Choice]:
        blocks = self.values.get(kind)
        if isinstance(blocks, list):
            return [self.choice(kind, block, (kind, index)) for index, block in enumerate(blocks)]
        return [] if blocks is None else [self.choice(kind, blocks, (kind,))]

    def _teachers(self) -> dict[str, Any]:
        blocks = self.values.get("teachers") or {}
        if not isinstance(blocks, dict) or "use" in blocks:
            self.problems.add(("teachers",), "give each teacher a name, as in `teachers: {big: {use: ...}}`")
            return {"": None}  # one wrong block, so that the strategies are not also said to lack teachers
        teachers: dict[str, Any] = {}
        for name, block in blocks.items():
            if block is None:
                others = [other for other in blocks if blocks[other] is not None]
                self.problems.add(("teachers", name), f"there is no such teacher to remove; {suggest(name, others)}")
                continue
            if not TEACHER_NAME.fullmatch(name) or name.lower() in map(str.lower, teachers):
                self.problems.add(
                    ("teachers", name),
                    "a teacher's name is unique, of letters, digits, _ and -, and not one that Windows reserves",
                )
            teachers[name] = self.choice("teachers", block, ("teachers", name))
        return teachers

    def _check_fit(self, recipe: Recipe) -> None:
        """Mistakes between blocks. A block that is itself wrong is None here."""
        for name, teacher in recipe.teachers.items():
            if teacher is None:
                continue
            slot, kind = teacher.slot, teacher.component.kind
            if kind == "frozen" and not (slot.checkpoint or slot.train or teacher.component.pretrained):
                self.problems.add(("teachers", name), "needs `checkpoint:` or `train:`; its weights would be random")
            if kind != "frozen" and slot.train:
                self.problems.add(("teachers", name, "train"), f"a {kind} teacher is not trained beforehand")
            if slot.train:
                self._check_freeze(teacher, slot.train, ("teachers", name))
            if "task" in teacher.parts and not slot.train:
                self.problems.add(("teachers", name, "task"), "has no effect without `train:`")
        if recipe.student and recipe.run:
            self._check_freeze(recipe.student, recipe.run.train, ())
        for key in ("logits", "features"):
            for strategy in filter(None, getattr(recipe, key)):
                if not recipe.teachers:
                    self.problems.add((key,), f"'{strategy.name}' needs teachers; without any, set `{key}: null`")
                if recipe.task and recipe.task.component.kind not in strategy.component.task_kinds:
                    fitting = [
                        name
                        for name, other in self.registry.components(key).items()
                        if recipe.task.component.kind in other.task_kinds
                    ]
                    message = f"'{strategy.name}' does not suit the task '{recipe.task.name}'; {suggest('', fitting)}"
                    self.problems.add((key,), message)
        if recipe.task and recipe.task.slot.weight == 0 and not (recipe.logits or recipe.features):
            self.problems.add(("task", "weight"), "is 0 and there is no strategy, so nothing would be learned")

    def _check_freeze(self, model: Choice, training: Training, path: KeyPath) -> None:
        if training.freeze and not (model.slot.checkpoint or model.component.pretrained):
            self.problems.add((*path, "train", "freeze"), "needs a `checkpoint`; the frozen backbone would be random")
