"""Hashes of options, file contents and source code; never of paths, aliases or clocks."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from kdkit.interfaces.factory import Factory
from kdkit.store.contents import path_digest

# Raise this when a change to the core makes stored results stale. Components are covered by their own source.
ENGINE_REVISION = 2


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps([ENGINE_REVISION, *parts], sort_keys=True).encode()).hexdigest()[:20]


def by_contents(options: BaseModel, exclude: Any = None) -> Any:
    """Options as JSON values, with each path replaced by a digest of what it holds."""

    def convert(value: Any) -> Any:
        if isinstance(value, Path):
            return path_digest(value)
        if isinstance(value, Factory):
            return value.identity()
        if isinstance(value, dict):
            return {str(key): convert(item) for key, item in value.items()}
        if isinstance(value, set | frozenset):
            return sorted(map(convert, value), key=repr)
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        value = to_jsonable_python(value)
        return int(value) if isinstance(value, float) and value.is_integer() else value  # 4 and 4.0 are one setting

    return convert(options.model_dump(exclude=exclude))
