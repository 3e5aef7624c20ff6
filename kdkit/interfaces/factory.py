"""A recipe's reference to the user's own code: `package.module:function`, `file.py:function`, or a live object."""

import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic_core import core_schema

from kdkit.errors import KdkitError, first_few, located, suggest
from kdkit.user_code.audit import Reads, read_on_import, recording
from kdkit.user_code.digests import is_users_module, modules_digest, reads_digest
from kdkit.user_code.imports import forget_edited_modules, has_namesakes, import_path, importing_from

_LIVE = "<python>"
_live_objects: dict[str, Any] = {}
_reads: dict[tuple[ModuleType, str], Reads] = defaultdict(dict)
"""By function, over all its calls: one that caches what it reads opens the file only once."""


class Factory(str):
    """As an option's type. Its source is fingerprinted, and a saved run's is called only if the user trusts it."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        kept = core_schema.plain_serializer_function_ser_schema(str, when_used="json")
        return core_schema.no_info_after_validator_function(cls._checked, core_schema.str_schema(), serialization=kept)

    @classmethod
    def _checked(cls, text: str) -> Factory:
        home, _, name = text.rpartition(":")
        if not (home and name):
            raise ValueError(f"'{text}' must be package.module:function or file.py:function")
        return cls(text)

    @classmethod
    @contextmanager
    def standing_for(cls, value: Any) -> Iterator[Factory]:
        """A reference to a live object, which has no fingerprint."""
        name = uuid.uuid4().hex
        _live_objects[name] = value
        try:
            yield cls(f"{_LIVE}:{name}")
        finally:
            del _live_objects[name]

    @property
    def home(self) -> str:
        return self.rpartition(":")[0]

    @property
    def attribute(self) -> str:
        return self.rpartition(":")[2]

    @property
    def is_live(self) -> bool:
        return self.home == _LIVE

    @cached_property
    def _folder(self) -> Path:
        return (Path(self.home).parent if self.home.endswith(".py") else Path()).resolve()

    def module(self) -> ModuleType:
        """As it was when this reference was first used, so that an edit during a run does not reach that run."""
        return self._module

    @cached_property
    def _module(self) -> ModuleType:
        forget_edited_modules()
        try:
            with importing_from(self._folder), recording({}):
                return import_path(Path(self.home)) if self.home.endswith(".py") else import_module(self.home)
        except Exception as error:
            raise KdkitError(f"{self.home} cannot be imported: {type(error).__name__}: {error}") from error

    def resolve(self) -> Any:
        if self.is_live:
            if self.attribute not in _live_objects:
                raise KdkitError("it was a Python object given to `kdkit.distill`, and is gone; name a factory instead")
            return _live_objects[self.attribute]
        module = self.module()
        try:
            return reduce(getattr, self.attribute.split("."), module)
        except AttributeError:
            known = [name for name, value in vars(module).items() if callable(value)]
            raise KdkitError(f"{self.home} has no '{self.attribute}'; {suggest(self.attribute, known)}") from None

    def call(self, **arguments: Any) -> Any:
        function = self.resolve()
        try:
            with nullcontext() if self.is_live else importing_from(self._folder):
                return function(**arguments)
        except Exception as error:
            raise KdkitError(f"{self} failed: {located(error)}") from error

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Around its call, or its product's first use: the files that are read count towards `product_digest`."""
        if self.is_live:
            yield
            return
        reads: Reads = {}
        with importing_from(self._folder), recording(reads):
            yield
        _reads[self._module, self.attribute] |= reads
        first: Reads = vars(self).setdefault("_first_reads", {})
        if changed := [path for path, state in reads.items() if first.setdefault(path, state) != state]:
            raise KdkitError(f"{first_few(changed)}, which {self} reads, changed during this run; start it again")

    def in_use(self) -> AbstractContextManager[None]:
        """Around any later use of its product, which may import a helper whose name another folder has too."""
        return importing_from(self._folder) if not self.is_live and has_namesakes(self._folder) else nullcontext()

    def files_read(self) -> list[Path]:
        if self.is_live:
            return []
        return [*_reads[self._module, self.attribute], *read_on_import(Path(str(self._module.__file__)))]

    def product_digest(self, classes: set[type]) -> str:
        """Covers what its source does not show: the files that it read, and the user's classes that it has used."""
        if self.is_live:
            return ""
        with importing_from(self._folder):
            modules = filter(is_users_module, {base.__module__ for kind in classes for base in kind.__mro__})
            return modules_digest(*modules) + reads_digest(_reads[self._module, self.attribute])

    def identity(self) -> list[str]:
        return [self.attribute] if self.is_live else [self.attribute, self._digest]

    @cached_property
    def _digest(self) -> str:
        module = self._module
        with importing_from(self._folder):  # to find what it imports only when it is called
            return modules_digest(module.__name__, with_environment=True)

    def anchored(self) -> str:
        """So that a saved recipe finds its file from any folder."""
        return f"{Path(self.home).resolve()}:{self.attribute}" if self.home.endswith(".py") else str(self)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (str(self),)

    def __deepcopy__(self, _: object) -> Factory:
        return self
