"""Hashes of options, file contents and source code; never of paths, aliases or clocks."""

import ast
import hashlib
import json
import sys
import uuid
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

# Raise this when a change to the core makes stored results stale. Components are covered by their own source.
ENGINE_REVISION = 1

# Base classes from these packages are not part of a component's source.
_FRAMEWORKS = {"kdkit", "torch", *sys.stdlib_module_names}


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps([ENGINE_REVISION, *parts], sort_keys=True).encode()).hexdigest()[:20]


def by_contents(options: BaseModel, exclude: set[str] | None = None) -> Any:
    """Options as JSON values, with each path replaced by a digest of what it holds."""

    def convert(value: Any) -> Any:
        if isinstance(value, Path):
            return path_digest(value)
        if isinstance(value, dict):
            return {str(key): convert(item) for key, item in value.items()}
        if isinstance(value, set | frozenset):
            return sorted(map(convert, value), key=repr)
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        value = to_jsonable_python(value)
        return int(value) if isinstance(value, float) and value.is_integer() else value  # 4 and 4.0 are one setting

    return convert(options.model_dump(exclude=exclude))


def path_digest(path: Path) -> str:
    if path.is_dir():
        return fingerprint({child.name: path_digest(child) for child in path.iterdir()})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def source_digest(component: type) -> str:
    """Covers the files of the class and of its bases, and what those import: from their own package, or the user's."""
    pending = [base.__module__ for base in component.__mro__ if base.__module__.split(".")[0] not in _FRAMEWORKS]
    sources: dict[str, bytes] = {}
    while pending:
        if (name := pending.pop()) in sources:
            continue
        if (file := _source_file(name)) is None:
            return uuid.uuid4().hex  # defined in a notebook: nothing to compare, so never shared between processes
        sources[name] = file.read_bytes().replace(b"\r\n", b"\n")
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        pending += _followed_imports(ast.parse(sources[name]), package)
    return fingerprint(sorted(hashlib.sha256(source).hexdigest() for source in sources.values()))


def _source_file(module: str) -> Path | None:
    try:
        file = getattr(sys.modules.get(module), "__file__", None) or getattr(find_spec(module), "origin", None)
    except (ImportError, ValueError):
        return None
    return Path(file) if file and file.endswith(".py") and Path(file).is_file() else None


def _followed_imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        candidates = []
        if isinstance(node, ast.Import):
            candidates = [[alias.name] for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            # `from a import b` names a submodule if there is one, and otherwise something in `a` itself.
            candidates = [[f"{module}.{alias.name}", module] for alias in node.names]
        for names in candidates:
            if (root := names[0].split(".")[0]) == package.split(".")[0] or _is_users_own(root):
                yield from [name for name in names if _source_file(name)][:1]


def _is_users_own(top_level: str) -> bool:
    """Not an installed library, whose upgrades should not retrain everything."""
    file = None if top_level in _FRAMEWORKS else _source_file(top_level)
    return file is not None and not {"site-packages", "dist-packages"} & set(file.parts)
