"""Checks a document against the components that it names, and reports all its mistakes together."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kdkit.errors import KdkitError, suggest
from kdkit.recipe.document import Document, KeyPath, RecipeSource, read_document
from kdkit.recipe.fit import check_fit
from kdkit.recipe.model import Choice, Recipe
from kdkit.recipe.problems import Problems
from kdkit.recipe.slots import PARTS, SLOTS, RunSlot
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
    def __init__(self, document: Document, registry: Registry, files_needed: bool = True, trusted: bool = True) -> None:
        self.values = document.values
        self.registry = registry
        self.files_needed = files_needed
        self.trusted = trusted
        self.problems = Problems(document)
        self._default_head: str | None = None

    def recipe(self) -> Recipe:
        values = self.values
        own = {key: value for key, value in values.items() if key not in BLOCKS}
        if run := self.problems.parse(RunSlot, own, (), [*BLOCKS, "extends"]):
            self.problems.require_files(run, ())
        data = self.required("data")
        task = self._task(data)
        self._default_head = task and task.component.default_head
        student = self.required("student")
        recipe = Recipe(
            run=run,
            data=data,
            task=task,
            teachers=self._teachers(),
            student=student,
            logits=self._several("logits"),
            features=self._several("features"),
            deploy=self._several("deploy"),
            registry=self.registry,
        )
        check_fit(recipe, self.problems)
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
        if self._default_head and (kind == "student" or (kind == "teachers" and _is_trained_for_the_task(block))):
            block = block | {"head": _with_default(block.get("head"), self._default_head)}
        slot_model, part_keys = SLOTS[kind], PARTS.get(kind, ())
        core_keys = {"use", *slot_model.model_fields, *part_keys}
        if kind in ("logits", "features") and (known := self.registry.components(kind).get(str(block["use"]))):
            block = {"weight": known.default_weight} | block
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
        if options:
            self.problems.require_factories(options, path, self.trusted)
        return Choice(component, options, slot, parts) if options and slot and all(parts.values()) else None

    def _task(self, data: Choice | None) -> Any:
        """Without `use`, it is the data's own; and unknown, if the data block is wrong."""
        block = _with_default(self.values.get("task"), data.component.default_task if data else None)
        return None if isinstance(block, dict) and block["use"] is None else self.choice("task", block, ("task",))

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


def _with_default(block: Any, name: str | None) -> Any:
    return {"use": name} | (block or {}) if block is None or isinstance(block, dict) else block


def _is_trained_for_the_task(teacher: dict[str, Any]) -> bool:
    return (
        bool(teacher.get("train") is not None or teacher.get("online") or teacher.get("head"))
        and teacher.get("task") is None
    )
