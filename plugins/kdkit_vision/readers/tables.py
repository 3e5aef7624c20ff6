"""Images listed in a table, with their labels."""

import io
import posixpath
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

import kdkit
from kdkit_vision.listing import Listing, files_left_out

TABLE_EXTENSIONS = (".csv", ".tsv", ".txt")
GROUP_COLUMNS = ("group", "patient", "patient_id", "subject")


class SeveralLabels(kdkit.KdkitError):
    """A table gives some image more than one class."""


def is_table(name: str) -> bool:
    """A text file is one only if it is named for a split or for labels, since licences and notes mention images too."""
    stem, extension = posixpath.splitext(posixpath.basename(name).lower())
    if extension != ".txt":
        return extension in TABLE_EXTENSIONS and "submission" not in stem
    rest = re.sub(r"(labels?|annotations?|list|images|files|split)|[^a-z]", "", stem)
    return bool(kdkit.split_named(rest) or (not rest and re.search("label|annotation", stem) and stem != "labels"))


def listed_splits(tree: kdkit.FileTree, tables: list[str]) -> dict[str, tuple[str, str]]:
    """By image: the split that one of these tables gives it, and that table."""
    found: dict[str, tuple[str, str]] = {}
    for name in tables:
        table, split = _read(tree, name, []), kdkit.split_named(posixpath.splitext(posixpath.basename(name))[0])
        split = split or (kdkit.split_in_name(name) if name.lower().endswith(".txt") else None)
        column = table.find(kdkit.FILE_COLUMNS) if table.header else 0
        if column is not None and (splits := table.splits() or [split or ""] * len(table.rows))[:1] != [""]:
            images = _located(table, column, tree, posixpath.dirname(name), split)
            found |= {image: (own, name) for image, own in zip(images, splits, strict=True)}
    return found


def list_table(
    tree: kdkit.FileTree | None,
    source: Path | list[str],
    task_kind: str | None,
    labels: list[str] | None,
    separator: str | None,
    file_key: str | None = None,
) -> Listing:
    """`source` is a table's own path, or the names of tables in `tree`: one, or one for each split."""
    tables = [source.name] if isinstance(source, Path) else source
    named_splits = [kdkit.split_in_name(name) or kdkit.split_in_name(posixpath.dirname(name)) for name in tables]
    if len(tables) > 1 and (None in named_splits or len(set(named_splits)) < len(tables)):
        raise kdkit.KdkitError(
            f"{tree and tree.path} has the tables {kdkit.first_few(tables)}; choose one with data.table"
        )
    files = tree or kdkit.FileTree(Path(source).parent)  # type: ignore[arg-type]
    names, targets, splits, groups, classes = [], [], [], [], None
    for name, split in zip(tables, named_splits, strict=True):
        table = _read(files, name, [file_key or "path", *(labels or [])])
        if (file_column := table.find([file_key] if file_key else kdkit.FILE_COLUMNS) if table.header else 0) is None:
            raise kdkit.KdkitError(
                f"{table.origin} needs a column `{file_key or 'path'}`; it has {kdkit.first_few(table.header)}. "
                "Name the column of files with data.file_column"
            )
        names += _located(table, file_column, files, posixpath.dirname(name), split)
        own, classes = _targets(table, file_column, task_kind, labels, classes)
        targets += own
        splits += table.splits() or [split or "train"] * len(own)
        groups += [""] * len(own) if (column := table.find(GROUP_COLUMNS)) is None else table.column(column)
    if task_kind not in ("labels", "quantities"):
        targets = [name or None for name in kdkit.spelt_alike([target or "" for target in targets])]
        if cell := kdkit.several_labels(filter(None, targets)):
            raise SeveralLabels(
                f"{table.origin} has several labels in one cell, such as '{cell}'; set `task: multilabel`, "
                "or join the words of one name with `_`"
            )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise kdkit.KdkitError(f"{table.origin} lists these images more than once: {kdkit.first_few(repeated)}")
    if task_kind == "labels" and classes is None:
        targets, classes = _as_flags(targets, splits, separator, table.origin)
    order = (
        list(range(len(names))) if files.reads_in_any_order else np.argsort(list(map(files.position, names))).tolist()
    )
    names, targets, splits, groups = ([values[row] for row in order] for values in (names, targets, splits, groups))
    return Listing(
        table.origin,
        names,
        targets,
        splits,
        lambda row: kdkit.read_pixels(io.BytesIO(files.read(names[row]))),
        classes,
        np.where(np.array(groups) == "", -1, np.unique(groups, return_inverse=True)[1]),
        files.digest(names),
        files.reads_in_any_order,
        np.array(groups),
        files_left_out(tree, names, tables) if tree else _unlisted_beside(files.path, names),
    )


def _unlisted_beside(root: Path, names: list[str]) -> tuple[str, ...]:
    """Only in the folders of the listed images, since a table may lie in a project's folder, among much else."""
    listed = {root / name for name in names}
    beside = (file for folder in {image.parent for image in listed} for file in folder.glob("[!.]*"))
    unlisted = sorted(f.name for f in beside if f not in listed and f.name.lower().endswith(kdkit.IMAGE_EXTENSIONS))
    if not unlisted:
        return ()
    examples = kdkit.first_few(unlisted, 2)
    return (f"{len(names)} images are used. Left out: {len(unlisted)} that no table lists ({examples}).",)


def _read(files: kdkit.FileTree, name: str, known: list[str]) -> kdkit.Table:
    table = kdkit.read_table(files.read(name), files.where(name), [*kdkit.FILE_COLUMNS, *kdkit.LABEL_COLUMNS, *known])
    first = table.rows[0][0] if table.rows else ""
    is_one_name = files.has(posixpath.join(posixpath.dirname(name), first))  # such as `1 tom.jpg`
    return table if is_one_name and first[:1].isdecimal() else table.split_at_spaces(kdkit.IMAGE_EXTENSIONS)


def _located(table: kdkit.Table, column: int, files: kdkit.FileTree, folder: str, split: str | None) -> list[str]:
    """A path is from the table's folder. A bare name, with or without its extension, may lie anywhere below."""
    by_ending: dict[str, list[str]] = defaultdict(list)
    found, faults = [], []
    for line, cell in zip(table.lines, table.column(column), strict=True):
        given = posixpath.normpath(cell.replace("\\", "/"))
        if files.has(name := posixpath.normpath(posixpath.join(folder, given))):
            found.append(name)
            continue
        for other in () if by_ending else files.names:
            for ending in _endings(other) if other.lower().endswith(kdkit.IMAGE_EXTENSIONS) else ():
                by_ending[ending].append(other)
        matches = by_ending[given.lower()] or by_ending[f"/{kdkit.as_whole_number(given)}"]
        matches = [m for m in matches if split and split in map(kdkit.split_in_name, m.split("/")[:-1])] or matches
        found += matches[:1]
        if len(matches) != 1:
            faults.append(
                f"line {line}: {cell} " + (f"could be {kdkit.first_few(matches, 2)}" if matches else "is missing")
            )
    if faults or not found:
        raise kdkit.KdkitError(
            "\n  ".join(
                [f"{table.origin} does not lead to its images (data.file_column chooses their column):", *faults[:50]]
            )
        )
    return found


def _endings(name: str) -> set[str]:
    parts = name.lower().split("/")
    whole = {"/".join(parts[start:]) for start in range(len(parts))}
    # A spreadsheet drops an id's leading zeros. The slash keeps the number apart from the names as they are.
    number = kdkit.as_whole_number(posixpath.splitext(parts[-1])[0])
    return whole | {posixpath.splitext(ending)[0] for ending in whole} | (set() if number is None else {f"/{number}"})


def _targets(
    table: kdkit.Table, file_column: int, task_kind: str | None, labels: list[str] | None, earlier: list[str] | None
) -> tuple[list[Any], list[str] | None]:
    """With the outputs' names, if each has a column."""
    columns = _label_columns(table, file_column, labels) if task_kind else []
    if not columns:
        return [None] * len(table.rows), earlier
    if task_kind not in ("labels", "quantities"):
        if marked := table.one_hot(columns):
            for line, names in zip(table.lines, marked, strict=True):
                if len(names) > 1:
                    raise SeveralLabels(f"{table.origin}:{line} marks {' and '.join(names)}; set `task: multilabel`")
            return [names[0] if names else None for names in marked], None
        if len(columns) > 1:
            several = kdkit.first_few(table.header[column] if table.header else column + 1 for column in columns)
            raise kdkit.KdkitError(
                f"{table.origin} could have its class in any of {several}. "
                "Name the column with data.labels, or set `task` to multilabel or regression"
            )
        return [cell or None for cell in table.labels(columns[0])], None
    if task_kind == "labels" and len(columns) == 1 and not set(table.column(columns[0])) <= {"0", "1", "-1", "+1"}:
        return table.column(columns[0]), None
    names = [table.header[column] if table.header else str(column) for column in columns]
    if earlier not in (None, names):
        raise kdkit.KdkitError(f"{table.origin} has the columns {names}, and the table before it {earlier}")
    filled = [any(row[column] for column in columns) for row in table.rows]
    values = iter(table.only(filled).numbers(columns))
    return [next(values) if has_one else None for has_one in filled], names


def _label_columns(table: kdkit.Table, file_column: int, labels: list[str] | None) -> list[int]:
    if labels:
        for name in labels:
            if table.find([name]) is None:
                raise kdkit.KdkitError(f"{table.origin} has no column '{name}'; {kdkit.suggest(name, table.header)}")
        return [column for name in labels if (column := table.find([name])) is not None]
    others = {file_column, table.find(kdkit.SPLIT_COLUMNS), table.find(GROUP_COLUMNS), table.find(["id"])}
    columns = [
        column
        for column in range(len(table.rows[0]))
        if column not in others and not (table.header and re.fullmatch(r"(Unnamed: \d+)?", table.header[column]))
        if not all(map(kdkit.split_named, table.column(column)))
    ]
    if (named := table.find(kdkit.LABEL_COLUMNS)) is None:
        return columns
    # A class may be called `y` or `target`, and a point has an x beside its y.
    is_a_class = (marked := table.one_hot(columns)) and all(len(names) <= 1 for names in marked)
    is_a_class = is_a_class and (len(columns) > 2 or all(marked or ()))
    is_a_coordinate = table.header[named].lower() == "y" and table.find(["x"]) is not None
    return columns if is_a_class or is_a_coordinate else [named]


def _as_flags(cells: list[Any], splits: list[str], separator: str | None, origin: str) -> tuple[list[Any], list[str]]:
    """From lists of labels in one cell. An empty cell means that none applies, unless its whole split is empty."""
    filled = {split for cell, split in zip(cells, splits, strict=True) if cell}
    if (vectors := _as_vectors(cells)) is not None:
        return vectors, list(map(str, range(max(len(flags or ()) for flags in vectors))))
    spaced = next((cell for cell in cells if cell and " " in cell), None)
    if spaced and not separator and not any(re.search(r"[;|,]|^[\[({]", cell or "") for cell in cells):
        raise kdkit.KdkitError(f"{origin}: '{spaced}' could be one label or several; set data.separator to ' ' or ';'")
    lists = [
        set(_listed_in(cell, separator)) if cell is not None and split in filled else None
        for cell, split in zip(cells, splits, strict=True)
    ]
    every = [name for names in lists for name in sorted(names or ())]
    usual = dict(zip(every, kdkit.spelt_alike(list(map(kdkit.as_label, every))), strict=True))
    classes = kdkit.in_natural_order(list(set(usual.values()) - {""}))
    spelt = [None if names is None else {usual[name] for name in names} for names in lists]
    return [None if names is None else [name in names for name in classes] for names in spelt], classes


def _listed_in(cell: str, separator: str | None) -> list[str]:
    """Also as Python and NumPy print them: `['a', 'b']`, `('a',)`, `['a' 'b']`, `[1 3]` and `set()`."""
    if printed := re.fullmatch(r"(?:set)?[\[({](.*)[\])}]", cell, re.DOTALL):
        cell = printed[1]
        if quoted := re.findall(r"""(['"])(.*?)\1""", cell):
            return [name for _, name in quoted]
        if re.fullmatch(r"[\d.\s]*", cell):
            return cell.split()
    names = (name.strip(" '\"") for name in re.split(re.escape(separator) if separator else "[;|,]", cell))
    return list(filter(None, names))


def _as_vectors(cells: list[Any]) -> list[list[bool] | None] | None:
    """From cells such as `[0, 1, 1]`, with a flag for each label. A list of labels would repeat none."""
    rows = [re.findall(r"[^\s,;|\[\]()]+", (cell or "").lower()) for cell in cells]
    if not all(re.fullmatch(r"[01](\.0*)?|true|false", value) for row in rows for value in row):
        return None
    if len({len(row) for row in rows if row}) != 1 or all(len(set(row)) == len(row) for row in rows):
        return None
    return [[value[0] in "1t" for value in row] or None for row in rows]


def has_label_column(tree: kdkit.FileTree, name: str) -> bool:
    return (
        kdkit.read_table(tree.read(name), tree.where(name), kdkit.LABEL_COLUMNS).find(kdkit.LABEL_COLUMNS) is not None
    )
