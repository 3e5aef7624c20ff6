"""Python source as kdkit meets it: loading a user's file, and hashing a module with what it imports."""

import ast
import hashlib
import sys
import uuid
from collections.abc import Iterator
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import ModuleType

# These packages are no part of a component's source.
_FRAMEWORKS = {"kdkit", "torch", *sys.stdlib_module_names}
_loaded: dict[str, tuple[object, tuple[str, list[str]]]] = {}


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


def class_digest(component: type) -> str:
    """Covers the files of the class and of its bases."""
    return modules_digest(*(base.__module__ for base in component.__mro__))


def modules_digest(*modules: str) -> str:
    """Covers their files, and what those import: from their own package, or the user's."""
    pending = [name for name in modules if name.split(".")[0] not in _FRAMEWORKS]
    digests: dict[str, str] = {}
    while pending:
        if (name := pending.pop()) not in digests:
            digests[name], imported = _as_loaded(name)
            pending += imported
    return hashlib.sha256("".join(sorted(digests.values())).encode()).hexdigest()[:20]


def _as_loaded(name: str) -> tuple[str, list[str]]:
    """A module's digest and imports. An edit counts once the module is reloaded, which gives it a new spec."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if name in sys.modules and name in _loaded and _loaded[name][0] is spec:
        return _loaded[name][1]
    if (file := _source_file(name)) is None:
        found = uuid.uuid4().hex, list[str]()  # defined in a notebook: nothing to compare, so never shared
    else:
        source = file.read_bytes().replace(b"\r\n", b"\n")
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        found = hashlib.sha256(source).hexdigest(), list(_followed_imports(ast.parse(source), package))
    _loaded[name] = spec, found
    return found


def _source_file(module: str) -> Path | None:
    try:
        file = getattr(sys.modules.get(module), "__file__", None) or getattr(find_spec(module), "origin", None)
    except ImportError, ValueError:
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
