"""Collects a recipe's mistakes, each with its file, line and the nearest valid name."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kdkit.errors import KdkitError, suggest
from kdkit.interfaces.factory import Factory
from kdkit.recipe.document import Document, KeyPath


class Problems:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._found: list[str] = []

    def add(self, path: KeyPath, message: str) -> None:
        key = ".".join(map(str, path))
        self._found.append(": ".join(filter(None, [self._document.where(path), key, message])))

    def raise_if_any(self) -> None:
        if len(self._found) == 1:
            raise KdkitError(self._found[0])
        if self._found:
            raise KdkitError("\n  ".join([f"the recipe has {len(self._found)} mistakes:", *self._found]))

    def parse(self, model: type[BaseModel], values: dict[str, Any], path: KeyPath, siblings: Iterable[str]) -> Any:
        """The checked options, or None. `siblings` are the block's other valid keys, for suggestions."""
        try:
            # As JSON, strict mode still reads a string as a path, but not `true` as 1 or "3" as 3.
            return model.model_validate_json(json.dumps(values, default=str), strict=True)
        except ValidationError as failure:
            for error in failure.errors():
                if error["type"] != "default_factory_not_called":  # only follows from another error
                    keys = _keys_of(error, values)
                    self.add(path + keys, _explain(error, model, keys, [] if keys[1:] else siblings))
            return None

    def require_files(self, options: BaseModel, path: KeyPath, hint: str | None = None) -> None:
        for keys, file in values_in(options.model_dump(), Path, path):
            if not file.exists():
                self.add(keys, f"{file} does not exist" + (f".\n{hint.strip()}" if hint else ""))

    def require_factories(self, options: BaseModel, path: KeyPath, trusted: bool) -> None:
        for keys, factory in values_in(options.model_dump(), Factory, path):
            if not (trusted or factory.is_live):
                self.add(keys, f"this would run {factory}; if you trust it, add --trust (`trust=True` in Python)")
                continue
            try:
                factory.resolve()
            except KdkitError as error:
                self.add(keys, str(error))


def _keys_of(error: ErrorDetails, values: Any) -> KeyPath:
    """Pydantic's location without the names of union members, which are not keys of the recipe."""
    keys: KeyPath = ()
    for part in error["loc"]:
        if (isinstance(values, dict) and part in values) or (
            isinstance(values, list) and isinstance(part, int) and part < len(values)
        ):
            keys, values = (*keys, part), values[part]  # type: ignore[index]
    return (*keys, error["loc"][-1]) if error["type"] == "missing" else keys


def _explain(error: ErrorDetails, model: type[BaseModel], keys: KeyPath, siblings: Iterable[str]) -> str:
    given = error["input"]
    if error["type"] == "extra_forbidden":
        for key in keys[:-1]:
            if key in model.model_fields:
                model = next(_models_in(model.model_fields[key].annotation), model)
        return f"unknown key; {suggest(keys[-1], [*model.model_fields, *siblings])}"
    if error["type"] == "missing":
        return "this key is required"
    if error["type"] == "literal_error" and (names := re.findall(r"'([^']*)'", error["ctx"]["expected"])):
        return f"{given!r} is not valid; {suggest(given, names)}"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    message = error["msg"].removeprefix("Input ").replace("an object", "a mapping").replace("array", "list")
    return f"{message}, not {json.dumps(given, default=str)[:80]}"


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def values_in(value: Any, kind: type, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, kind):
        yield path, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from values_in(item, kind, (*path, key))
