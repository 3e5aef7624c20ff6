"""A checked recipe."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from kdkit.interfaces.factory import Factory
from kdkit.recipe.problems import values_in
from kdkit.recipe.slots import RunSlot, StudentSlot, TeacherSlot
from kdkit.registry import Registry
from kdkit.store.contents import path_digest
from kdkit.store.fingerprint import by_contents
from kdkit.user_code.digests import class_digest

_MEANING_OF_WEIGHTS = {"checkpoint_key", "classes", "input", "features_only", "online"}
_PROCESSES = {"train": {"devices"}}  # a run may resume with another number of them


@dataclass(frozen=True)
class Choice:
    """One `use:` block."""

    component: Any
    options: Any
    slot: Any
    """The keys that the core reads, from `slots.SLOTS`."""
    parts: dict[str, Choice] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.component.name)

    @property
    def pretrained(self) -> bool:
        return bool(getattr(self.options, "pretrained", self.component.pretrained))

    @property
    def is_teacher(self) -> bool:
        return isinstance(self.slot, TeacherSlot)

    @property
    def is_trained(self) -> bool:
        """Of a model: whether this recipe changes its weights."""
        return not self.is_teacher or bool(self.slot.train) or self.kind == "trainable"

    @property
    def kind(self) -> str:
        """Of a teacher, in this recipe."""
        return "trainable" if self.slot.online else str(self.component.kind)

    @cached_property
    def _by_contents(self) -> dict[str, Any]:
        files = [path_digest(file) for file in self.component.also_reads(self.options)]
        return dict(by_contents(self.options)) | ({"": files} if files else {})

    def resolved(self) -> dict[str, Any]:
        """As YAML would have it, with every default."""
        parts = {key: part.resolved() for key, part in self.parts.items()}
        return {"use": self.name, **_plain(self.options), **_plain(self.slot), **parts}

    def files(self) -> list[Path]:
        """Those that its keys name."""
        named = [file for part in (self.options, self.slot) for _, file in values_in(part.model_dump(), Path, ())]
        return named + self.component.also_reads(self.options)

    def factories(self) -> list[Factory]:
        return [factory for _, factory in values_in(self.options.model_dump(), Factory, ())]

    def users_code(self) -> list[object]:
        """Digests of its factories, and of its own source unless it is from a `kdkit_` package."""
        own = [] if self.component.__module__.startswith("kdkit_") else [class_digest(self.component)]
        return [*own, *(factory.identity() for factory in self.factories())]

    def reads_as(self, block: dict[str, Any]) -> bool:
        """Of a data source: whether a resolved block has it read the same files or code in the same way."""
        own = {"use": self.name} | _plain(self.options)
        return all(block.get(key, own[key]) == own[key] for key in own.keys() - self.component.view_options)

    def identity(self, without: Iterable[str] = ()) -> dict[str, Any]:
        """What decides how the component itself behaves: its code, its options and its head."""
        options = {key: value for key, value in self._by_contents.items() if key not in without}
        identity = {"use": self.name, "source": class_digest(self.component), "options": options}
        if isinstance(self.slot, StudentSlot):
            identity |= by_contents(self.slot, exclude=set(type(self.slot).model_fields) - _MEANING_OF_WEIGHTS)
        return identity | ({"head": self.parts["head"].identity()} if "head" in self.parts else {})

    def full_identity(self) -> dict[str, Any]:
        parts = {key: part.full_identity() for key, part in self.parts.items()}
        return self.identity() | {"slot": by_contents(self.slot, exclude={"hint": True, **_PROCESSES})} | parts


@dataclass(frozen=True)
class Recipe:
    run: RunSlot
    data: Choice
    task: Choice
    teachers: dict[str, Choice]
    student: Choice
    logits: list[Choice]
    features: list[Choice]
    deploy: list[Choice]
    registry: Registry

    @property
    def strategies(self) -> dict[str, Choice]:
        """By the name that each one's loss term has in the log."""
        return {
            f"{kind}.{name}": choice
            for kind, choices in (("logits", self.logits), ("features", self.features))
            for name, choice in numbered(choices).items()
        }

    def _described(self, describe: Any) -> dict[str, Any]:
        return {
            "data": describe(self.data),
            "task": describe(self.task),
            "teachers": {name: describe(teacher) for name, teacher in self.teachers.items()},
            "student": describe(self.student),
            **{key: [describe(choice) for choice in getattr(self, key)] for key in ("logits", "features", "deploy")},
        }

    def identities(self) -> dict[str, Any]:
        """By the key of each block, and of each teacher."""
        blocks = by_contents(
            self.run, exclude={"name": True, "plugins": True, "tensorboard": True, **_PROCESSES}
        ) | self._described(Choice.full_identity)
        teachers = {f"teachers.{name}": teacher for name, teacher in blocks["teachers"].items()}
        return blocks | teachers | {"teachers": list(self.teachers)}

    def resolved(self) -> dict[str, Any]:
        return _plain(self.run) | self._described(Choice.resolved)

    def to_yaml(self) -> str:
        yaml, text = YAML(), io.StringIO()
        yaml.width = 4096
        yaml.dump(self.resolved(), text)
        return text.getvalue()


def numbered(choices: list[Choice]) -> dict[str, Choice]:
    return dict(zip(numbered_names([choice.name for choice in choices]), choices, strict=True))


def numbered_names(names: list[str]) -> list[str]:
    """With -2, -3 on repeats."""
    return [f"{name}-{repeats + 1}" if (repeats := names[:n].count(name)) else name for n, name in enumerate(names)]


def _plain(options: Any) -> dict[str, Any]:
    """JSON values, with paths made absolute so that a saved recipe runs from any folder."""

    def anchored(native: Any, plain: Any) -> Any:
        if isinstance(native, Path):
            return str(native.resolve())
        if isinstance(native, Factory):
            return native.anchored()
        if isinstance(native, dict):
            return {key: anchored(a, b) for a, (key, b) in zip(native.values(), plain.items(), strict=True)}
        if isinstance(native, list | tuple):
            return [anchored(a, b) for a, b in zip(native, plain, strict=True)]
        return plain

    return dict(anchored(options.model_dump(), options.model_dump(mode="json")))
