"""Imports a user's code afresh after an edit, and keeps apart helpers of one name from different folders."""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType

from kdkit.user_code.audit import is_users_own, may_be_stale

type Modules = dict[str, ModuleType]

_imported: dict[ModuleType, Path] = {}
"""The user's modules that kdkit has imported, with their files."""
_namesakes: dict[Path, Modules] = {}
"""By folder: its modules whose names others have in `sys.modules`."""
_added_paths: dict[Path, list[str]] = defaultdict(list)
"""By folder: what its code has added to `sys.path`."""


def import_path(path: Path) -> ModuleType:
    """A file, or a package's folder. Named by its contents, so that an edit is seen within one process too."""
    path = path.resolve()
    file = path / "__init__.py" if path.is_dir() else path
    sources = b"".join(source.read_bytes() for source in (sorted(path.rglob("*.py")) if path.is_dir() else [path]))
    name = f"{path.stem.replace('.', '_')}_{hashlib.sha256(bytes(path) + sources).hexdigest()[:8]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        if path.is_dir():
            module.__path__, module.__package__ = [str(path)], name
        try:
            # Compiled afresh: cached bytecode can miss an edit that is made within a second of the last.
            exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def forget_edited_modules() -> None:
    """If one of the modules that kdkit imported has been edited, all go, since the others may hold parts of it."""
    if any(map(may_be_stale, _imported.values())):
        for name in [name for name, module in sys.modules.items() if _is_imported(module)]:
            parent, _, attribute = name.rpartition(".")
            if parent in sys.modules:  # or `from parent import attribute` would still find it
                vars(sys.modules[parent]).pop(attribute, None)
            del sys.modules[name]
        _imported.clear()
        _namesakes.clear()


def has_namesakes(folder: Path) -> bool:
    return bool(_namesakes.get(folder))


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Imports in the block are resolved as they would be for a script in this folder."""
    path, no_bytecode, own = list(sys.path), sys.dont_write_bytecode, [str(folder), *_added_paths[folder]]
    others = {entry for added in _added_paths.values() for entry in added} - set(own)
    roots = _shadowed_packages(own, others) | {name.partition(".")[0] for name in _namesakes.get(folder, ())}
    hidden = _take_out(roots)
    sys.modules |= _namesakes.pop(folder, {})
    sys.path[:] = inside = [*own, *(entry for entry in path if entry not in others)]
    sys.dont_write_bytecode, known = True, set(sys.modules)
    invalidate_caches()
    try:
        yield
    finally:
        _imported.update((sys.modules[name], file) for name, file in _users_modules().items() if name not in known)
        _added_paths[folder] += (added := [entry for entry in sys.path if entry not in inside])
        sys.path[:], sys.dont_write_bytecode = path + added, no_bytecode
        _namesakes[folder] = _take_out(roots)
        sys.modules |= hidden


def _is_imported(module: object) -> bool:
    return type(module) is ModuleType and module in _imported


def _users_modules() -> dict[str, Path]:
    return {
        name: file
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and (file := _users_file(name, vars(module).get("__file__")))
    }


@cache
def _users_file(module: str, file: str | None) -> Path | None:
    is_source = file and file.endswith(".py") and not module.startswith(("kdkit", "__"))
    return Path(file) if file and is_source and is_users_own(Path(file)) else None


def _shadowed_packages(own: list[str], others: Collection[str]) -> set[str]:
    """The top-level names that are loaded from somewhere else than the folders in `own` would give them."""
    shadowed = set()
    for name, file in _users_modules().items():
        root = name.partition(".")[0]
        providers = (p for p in map(Path, own) if (p / f"{root}.py").is_file() or any((p / root).glob("*.py")))
        if provider := next(providers, None):
            is_right = file.resolve().is_relative_to((provider / root).resolve())
            is_right = is_right or file.resolve() == (provider / f"{root}.py").resolve()
        else:
            is_right = not any(file.is_relative_to(Path(entry).absolute()) for entry in others)
        if not is_right and sys.modules[name].__spec__:  # `import_path` gives none, and names that are unique
            shadowed.add(root)
    return shadowed


def _take_out(roots: Collection[str]) -> Modules:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if roots and name.partition(".")[0] in roots}
