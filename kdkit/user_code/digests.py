"""Hashes a module as it was loaded, with the user's other modules that it imports and the files that it reads."""

import ast
import contextlib
import hashlib
import os
import re
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from kdkit.progress import warn_once
from kdkit.store.contents import files_digest
from kdkit.user_code.audit import Reads, have_changed, is_users_own, may_be_stale, read_on_import

# These packages are no part of a component's source.
_FRAMEWORKS = {"kdkit", "torch", *sys.stdlib_module_names}
# These say where a run takes place, or are secrets, and it must resume whatever they are.
_ABOUT_THE_PROCESS = re.compile(r"RANK$|WORLD_SIZE|^(SLURM|MASTER|CUDA|NCCL|OMP|KDKIT|TORCHELASTIC)_|TOKEN$|API_KEY$")


@dataclass(frozen=True)
class _Source:
    digest: str
    imports: list[str] = field(default_factory=list)
    constants: dict[str, Any] = field(default_factory=dict)
    """The names that it sets to plain numbers or text, which a notebook or a script may then set to others."""
    variables: list[str] = field(default_factory=list)
    """The texts in it that may name environment variables which it reads."""
    environment: str = ""
    """What those were at its import."""


_loaded: dict[tuple[str, Path | None], tuple[object, _Source]] = {}


def class_digest(component: type) -> str:
    """Covers the files of the class and of its bases."""
    return modules_digest(*(base.__module__ for base in component.__mro__))


def modules_digest(*modules: str, with_environment: bool = False) -> str:
    """Covers their files, and what those import: from their own package, or the user's.

    A factory's script may take its settings from environment variables, where a plugin has options for that.
    """
    pending = [name for name in modules if name.split(".")[0] not in _FRAMEWORKS]
    digests: dict[str, str] = {}
    while pending:
        if (name := pending.pop()) not in digests:
            source, values = _as_loaded(name), getattr(sys.modules.get(name), "__dict__", {})
            now = {key: values.get(key, written) for key, written in source.constants.items()}
            changed = {key: value for key, value in now.items() if _is_plain(value) and value != source.constants[key]}
            digests[name] = source.digest + repr(changed)
            if with_environment:
                digests[name] += source.environment + _environment(source.variables)
            pending += source.imports
    return hashlib.sha256("".join(sorted(digests.values())).encode()).hexdigest()[:20]


def reads_digest(reads: Reads) -> str:
    """Of the files' contents. If one has changed since it was read, nothing says what was read, so none is alike."""
    if have_changed(reads):
        return uuid.uuid4().hex
    return files_digest({str(number): path for number, path in enumerate(sorted(reads))}) if reads else ""


def is_users_module(name: str) -> bool:
    if name.partition(".")[0] in _FRAMEWORKS:
        return False
    if file := _source_file(name):
        return is_users_own(file)
    folders = getattr(_spec(name), "submodule_search_locations", None) or ()  # a package without __init__.py
    return any(is_users_own(Path(folder)) for folder in folders)


def _as_loaded(name: str) -> _Source:
    """An edit counts once the module is imported again or reloaded, which gives it a new spec."""
    module, file = sys.modules.get(name), _source_file(name)
    version = getattr(module, "__spec__", None) or module
    if module and (earlier := _loaded.get((name, file))) and earlier[0] is version:
        return earlier[1]
    if file is None:  # it was defined in a notebook: there is nothing to compare, so its results are never shared
        found = _Source(uuid.uuid4().hex)
    elif module and may_be_stale(file):
        warn_once(
            f"{file} may have changed since it was imported, so nothing stored is reused. Restart to run the edit."
        )
        found = _Source(uuid.uuid4().hex)
    else:
        text = file.read_bytes().replace(b"\r\n", b"\n")
        tree, package = ast.parse(text), name if file.name == "__init__.py" else name.rpartition(".")[0]
        digest = hashlib.sha256(text).hexdigest() + reads_digest(read_on_import(file))
        if re.search(rb"import_module|__import__|spec_from_file_location", text) and _is_users(name, file):
            digest += _neighbours_digest(file)  # no import statement says which of them it runs
        variables = _variable_names(tree) if re.search(rb"environ|getenv", text) and _is_users(name, file) else []
        imports = list(_followed_imports(tree, package))
        found = _Source(digest, imports, _constants(tree), variables, _environment(variables))
    _loaded[name, file] = version, found
    return found


def _is_users(name: str, file: Path) -> bool:
    return is_users_own(file) and not name.startswith("kdkit_")


def _variable_names(tree: ast.Module) -> list[str]:
    texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return sorted(text for text in texts if text.isidentifier() and not _ABOUT_THE_PROCESS.search(text))


def _environment(names: list[str]) -> str:
    """Without paths, since a moved project is the same one."""
    return "".join(f"{name}={value}" for name in names if (value := os.environ.get(name)) and os.sep not in value)


def _neighbours_digest(file: Path) -> str:
    sources = sorted([*file.parent.glob("*.py"), *file.parent.glob("[!.]*/*.py")])
    return files_digest({source.relative_to(file.parent).as_posix(): source for source in sources})


def _constants(tree: ast.Module) -> dict[str, Any]:
    """Without the names that the module itself changes later, such as counters."""
    stores = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    constants = {}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if value:
                with contextlib.suppress(ValueError, TypeError):
                    constants[name] = ast.literal_eval(value)
    return {name: value for name, value in constants.items() if stores.count(name) == 1 and _is_plain(value)}


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list | dict):  # an empty one is a cache or a registry, which fills as it is used
        return bool(value) and all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float | str | None)


def _spec(module: str) -> ModuleSpec | None:
    """Found without importing its packages, which would run the user's code."""
    parent, _, _ = module.rpartition(".")
    try:
        if not parent or module in sys.modules:
            return find_spec(module)
        folders = getattr(sys.modules.get(parent), "__path__", None)
        folders = folders or getattr(_spec(parent), "submodule_search_locations", None)
        return PathFinder.find_spec(module.rpartition(".")[2], list(folders)) if folders else None
    except ImportError, ValueError:
        return None


def _source_file(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None) or getattr(_spec(module), "origin", None)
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
            if (root := names[0].split(".")[0]) == package.split(".")[0]:
                yield from [name for name in names if _source_file(name)][:1]
            elif is_users_module(root):  # importing a module also runs each package around it
                parts = names[0].split(".")
                yield from filter(_source_file, (".".join(parts[:end]) for end in range(1, len(parts) + 1)))
