"""A recipe's reference to the user's own code: `package.module:function`, `file.py:function`, or a live object."""

import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic_core import core_schema

from kdkit.errors import KdkitError, suggest
from kdkit.source_files import import_path, modules_digest

_LIVE = "<python>"
_live_objects: dict[str, Any] = {}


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

    @property
    def _folder(self) -> Path:
        return Path(self.home).parent if self.home.endswith(".py") else Path()

    def module(self) -> ModuleType:
        try:
            with _importing_from(self._folder):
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
            with _importing_from(self._folder):
                return function(**arguments)
        except Exception as error:
            raise KdkitError(f"{self} failed: {type(error).__name__}: {error}") from error

    def identity(self) -> list[str]:
        return [self.attribute] if self.is_live else [self.attribute, self._digest()]

    def _digest(self) -> str:
        with _importing_from(self._folder):  # to find what it imports only when it is called
            return modules_digest(self.module().__name__)

    def anchored(self) -> str:
        """So that a saved recipe finds its file from any folder."""
        return f"{Path(self.home).resolve()}:{self.attribute}" if self.home.endswith(".py") else str(self)


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """As `python -m` would; a console script has no such folder on its path."""
    sys.path.append(entry := str(folder.resolve()))
    invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(entry)
