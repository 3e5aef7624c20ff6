"""Reads a recipe, its parents and its overrides into plain data that remembers where each key was written."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from kdkit.errors import KdkitError, suggest
from kdkit.recipe.relocation import relocated

MOST_BYTES = 256 * 1024
MOST_BYTES_IN_A_RUN = 8 * 2**20  # its recipe may list classes that were given from Python
MOST_VALUES = 20_000  # with aliases expanded
MOST_LEVELS = 32  # of nesting, and of `extends`

type KeyPath = tuple[Any, ...]
type RecipeSource = str | os.PathLike[str] | Mapping[str, Any]


@dataclass
class Document:
    values: dict[str, Any]
    origins: dict[KeyPath, str] = field(default_factory=dict)
    moved: list[str] = field(default_factory=list)
    """In a run's own recipe: the keys with a path that was gone, and has been found elsewhere."""

    def where(self, path: KeyPath) -> str:
        """The file and line of this key, or of the nearest one above it."""
        return next(self.origins[path[:n]] for n in range(len(path), -1, -1) if path[:n] in self.origins)


def shipped_recipes(kind: str = "recipe") -> dict[str, Path]:
    """Or the shipped sweeps."""
    package = Path(__file__).parents[1]
    folder = package / f"shipped_{kind}s"  # where a wheel puts the repository's recipes/ and sweeps/
    return {file.stem: file for file in (folder if folder.is_dir() else package.parent / f"{kind}s").glob("*.yaml")}


def read_document(source: RecipeSource, overrides: Sequence[str] = ()) -> Document:
    if isinstance(source, Mapping):
        document = _with_parent(Document(dict(source), {(): "the recipe"}), Path(), chain=[])
    else:
        document = _read_file(locate(os.fspath(source), Path()), chain=[])
    for override in overrides:
        apply_override(document, override)
    return document


def read_plain(file: Path) -> Document:
    """Any YAML mapping, within a recipe's limits."""
    is_a_runs = file.name == "recipe.yaml" and file.with_name("run.json").is_file()
    if (size := file.stat().st_size) > (most := MOST_BYTES_IN_A_RUN if is_a_runs else MOST_BYTES):
        raise KdkitError(f"{file} is larger than a recipe may be ({most // 1024} KiB)")
    values, lines = _parse(file.read_bytes(), str(file), max(MOST_VALUES, size // 4 if is_a_runs else 0))
    if not isinstance(values, dict):
        raise KdkitError(f"{file}: a recipe is a mapping, with keys such as `data:` and `student:`")
    found = relocated(values, file.parent) if is_a_runs else values
    moved = [key for key in values if found[key] != values[key]] if is_a_runs else []
    return Document(found, {path: f"{file}:{line}" for path, line in lines.items()}, moved)


def locate(name: str, beside: Path, kind: str = "recipe") -> Path:
    if (beside / name).is_file():
        return beside / name
    shipped = shipped_recipes(kind)
    if (stem := name.removesuffix(".yaml")) in shipped:
        return shipped[stem]
    raise KdkitError(f"{beside / name} is neither a file nor a shipped {kind}; {suggest(Path(name).stem, shipped)}")


def _read_file(file: Path, chain: list[Path]) -> Document:
    if file.resolve() in chain or len(chain) >= MOST_LEVELS:
        raise KdkitError(f"{file}: `extends` goes round in a circle, or deeper than {MOST_LEVELS} recipes")
    document = read_plain(file)
    document.values = {"name": file.stem} | document.values
    return _with_parent(document, file.parent, [*chain, file.resolve()])


def _with_parent(document: Document, folder: Path, chain: list[Path]) -> Document:
    values = document.values
    if isinstance(values.get("plugins"), list):
        values["plugins"] = [
            str(folder / os.path.expanduser(name)) if isinstance(name, str) else name for name in values["plugins"]
        ]
    if (name := values.pop("extends", None)) is None:
        return _overlay(Document({}), document)
    try:
        file = locate(str(name), folder)
    except KdkitError as error:
        raise KdkitError(f"{document.where(('extends',))}: extends: {error}") from None
    if file.resolve() in chain[-1:] and (shipped := shipped_recipes().get(file.stem)):
        file = shipped  # a user's quickstart.yaml that extends ours
    parent = _read_file(file, chain)
    if isinstance(values.get("plugins"), list) and isinstance(parent.values.get("plugins"), list):
        values["plugins"] = parent.values["plugins"] + values["plugins"]
    return _overlay(parent, document)


def _overlay(parent: Document, child: Document) -> Document:
    merged = Document(_merge(parent.values, child.values), parent.origins | child.origins, child.moved)
    _drop_removed_teachers(merged, _teacher_names(parent))
    return merged


def _teacher_names(document: Document) -> list[str]:
    teachers = document.values.get("teachers")
    return [name for name in teachers if teachers[name] is not None] if isinstance(teachers, dict) else []


def _drop_removed_teachers(document: Document, earlier: list[str]) -> None:
    """`null` removes a teacher. One that removes nothing stays, to be reported as a misspelling."""
    for name in set(earlier) - set(_teacher_names(document)):
        if isinstance(document.values["teachers"], dict):
            document.values["teachers"].pop(name, None)


def _merge(old: Any, new: Any) -> Any:
    """Mappings merge key by key, unless `use` changes: another component's options would not fit.

    The result shares nothing with `new`, so that overriding a YAML alias leaves its anchor alone.
    """
    if isinstance(new, list | tuple):
        return [_merge(None, item) for item in new]
    if isinstance(new, str) and new.startswith(("~/", "~\\")):
        return os.path.expanduser(new)  # no shell does it inside a recipe or after KEY=
    if not isinstance(new, Mapping):
        return new
    if not isinstance(old, dict) or new.get("use", old.get("use")) != old.get("use"):
        old = {}
    return old | {str(key): _merge(old.get(str(key)), value) for key, value in new.items()}


def apply_override(document: Document, override: str) -> None:
    key, equals, text = override.partition("=")
    origin = f"the override '{override}'"
    if not (key and equals):
        raise KdkitError(f"{origin} must be KEY=VALUE, such as train.epochs=10")
    if key == "extends":
        raise KdkitError(f"{origin}: `extends` belongs in a recipe file")
    path: KeyPath = ()
    holder: Any = None
    node: Any = document.values
    for part in key.split("."):
        if not isinstance(node, dict | list):
            node = holder[path[-1]] = {"use": node} if isinstance(node, str) else {}
        if isinstance(node, list) and not (part.isdecimal() and int(part) < len(node)):
            raise KdkitError(f"{origin}: '{path[-1]}' is a list of {len(node)}; name an item by its position, from 0")
        holder, path = node, (*path, int(part) if isinstance(node, list) else part)
        node = holder[path[-1]] if isinstance(holder, list) else holder.get(part)
    teachers = _teacher_names(document)
    holder[path[-1]] = _merge(node, _parse(text, origin)[0])
    _drop_removed_teachers(document, teachers)
    document.origins = {at: place for at, place in document.origins.items() if at[: len(path)] != path}
    document.origins[path] = origin
    for length in range(1, len(path)):
        document.origins.setdefault(path[:length], origin)


def _parse(text: bytes | str, origin: str, budget: int = MOST_VALUES) -> tuple[Any, dict[KeyPath, int]]:
    """The values, and each key's line. The limits are checked before any alias is expanded."""
    too_much = KdkitError(f"{origin}: a recipe may hold {budget:,} values, nested {MOST_LEVELS} deep, at most")
    lines: dict[KeyPath, int] = {(): 1}

    def visit(node: Node, path: KeyPath) -> None:
        nonlocal budget
        budget -= 1
        if budget < 0 or len(path) > MOST_LEVELS:
            raise too_much
        children: list[tuple[Any, Node, Node]] = []
        if isinstance(node, MappingNode):
            children = [(key.value if isinstance(key.value, str) else "?", key, value) for key, value in node.value]
        elif isinstance(node, SequenceNode):
            children = [(index, item, item) for index, item in enumerate(node.value)]
        for name, marker, child in children:
            lines[(*path, name)] = marker.start_mark.line + 1
            if marker is not child:
                visit(marker, (*path, name))
            visit(child, (*path, name))

    try:
        visit(YAML(typ="safe", pure=True).compose(text), ())
        return YAML(typ="safe", pure=True).load(text), lines
    except RecursionError:
        raise too_much from None
    except (YAMLError, ValueError, TypeError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise KdkitError(f"{origin}{f':{mark.line + 1}' if mark else ''}: this is not valid YAML: {problem}") from None
