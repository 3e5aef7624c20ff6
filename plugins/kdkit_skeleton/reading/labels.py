"""Label files and class lists: tables, WLASL's two JSON layouts, and maps from names to numbers."""

import re
from dataclasses import dataclass, field
from typing import Any

import kdkit

FILE_COLUMNS = (
    "path",
    "file",
    "file_name",
    "file_path",
    "clip",
    "video",
    "video_id",
    "video_name",
    "sample",
    "uid",
    "id",
    *kdkit.FILE_COLUMNS,
)
SENTENCE_COLUMNS = ("glosses", "gloss_sequence", "orth")
LABEL_COLUMNS = (
    *SENTENCE_COLUMNS,
    "label",
    "gloss",
    "sign",
    "class",
    "class_name",
    "word",
    "class_id",
    "label_id",
    "target",
    "sentence",
    *kdkit.LABEL_COLUMNS,
)
SIGNER_COLUMNS = ("signer", "signer_id", "participant_id", "participant", "subject", "user", "person", "speaker")
_CLIP_EXTENSIONS = (".npy", ".npz", ".json", ".pkl", ".csv", ".pose", ".parquet", ".mp4", ".avi", ".mov")
_ALSO_SIGNS = {"name", "image", "y"}  # so one of them in a list's first row is no sign of a header
_CLASS_LIST = re.compile("class|label|gloss|name|vocab|sign|word|action|categor")


@dataclass(frozen=True)
class Label:
    clip: str
    label: str
    split: str | None
    signer: str | None
    where: str


@dataclass
class Labels:
    rows: list[Label] = field(default_factory=list)
    class_names: dict[str, dict[int, str]] = field(default_factory=dict)
    """By the file that gives them."""
    bare_class_lists: set[str] = field(default_factory=set)
    """Those with neither numbers nor a header, whose first line may therefore be a title."""
    class_order: list[str] = field(default_factory=list)
    """For classes that a file names in an order of its own."""
    json_files: list[str] = field(default_factory=list)
    file_column: str | None = None
    label_column: str | None = None

    def add_table(self, content: bytes, origin: str, as_class_names: bool = False) -> bool:
        """False for a list of lines that its name does not mark as classes or as one split's clips."""
        if as_class_names:
            self._add_class_list(content, origin)
            return True
        named = [name for name in (self.file_column, self.label_column) if name]
        usual = {*FILE_COLUMNS, *LABEL_COLUMNS, "index"} - _ALSO_SIGNS
        table = kdkit.read_table(content, origin, [*usual, *named])
        if not table.rows:
            raise kdkit.KdkitError(f"{origin} has a header and no rows")
        table = table.split_at_spaces(_CLIP_EXTENSIONS)
        has_the_named = bool(named) and all(table.find([name]) is not None for name in named)
        if not has_the_named and not _lists_clips(table) and (names := kdkit.numbered_classes(content, origin)):
            self.class_names[origin] = names
        elif len(table.rows[0]) > 1 and not ("class" in _file(origin) and table.rows[0][0].lower() == "name"):
            self.rows += _label_rows(table, self.file_column, self.label_column)
        elif _CLASS_LIST.search(_file(origin)):
            self._add_class_list(content, origin)
        elif split := kdkit.split_in_name(origin):
            self.rows += [Label(row[0], "", split, None, origin) for row in table.rows]
        else:
            return False
        return True

    def _add_class_list(self, content: bytes, origin: str) -> None:
        self.class_names[origin] = names = kdkit.read_class_list(content, origin)
        first = content.decode("utf-8-sig").strip().partition("\n")[0]
        if names.get(0) == first.strip(" \r\t,;|\"'"):
            self.bare_class_lists.add(origin)

    def add_document(self, value: Any, origin: str, is_named: bool = False) -> bool:
        """False if it is neither labels nor a class list."""
        first = (
            next(iter(value.values() if isinstance(value, dict) else value), None)
            if isinstance(value, dict | list)
            else None
        )
        try:
            if isinstance(first, dict) and {"gloss", "instances"} <= set(first):
                self.class_order = [str(entry["gloss"]) for entry in value]
                self.rows += [
                    Label(
                        str(one["video_id"]),
                        str(entry["gloss"]),
                        _split(one.get("split"), origin),
                        _text(one.get("signer_id")),
                        origin,
                    )
                    for entry in value
                    for one in entry["instances"]
                ]
            elif isinstance(first, dict) and "action" in first:
                self.rows += [
                    Label(clip, str(int(e["action"][0])), _split(e.get("subset"), origin), None, origin)
                    for clip, e in value.items()
                ]
            elif (names := kdkit.classes_in_json(value)) is not None:
                self.class_names[origin] = names
                return True
            elif isinstance(value, dict) and isinstance(first, str | int) and (is_named or "label" in _file(origin)):
                self.rows += [
                    Label(clip, str(label), kdkit.split_in_name(origin), None, origin) for clip, label in value.items()
                ]
                return True
            else:
                return False
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            cause = f"an entry lacks {error}" if isinstance(error, KeyError) else str(error)
            raise kdkit.KdkitError(f"{origin} is not in either of WLASL's layouts: {cause}") from None
        self.json_files.append(origin)
        return True


def _file(origin: str) -> str:
    return origin.rpartition("/")[2].lower()


def _text(value: Any) -> str | None:
    return None if value is None else kdkit.as_label(str(value)) or None


def _split(word: Any, origin: str) -> str | None:
    if word is not None and kdkit.split_named(str(word)) is None:
        raise kdkit.KdkitError(f"{origin}: a split is train, val or test, not '{word}'")
    return word and kdkit.split_named(str(word))


def _lists_clips(table: kdkit.Table) -> bool:
    """Even if its rows are numbered as a class list's are, since it may have one clip of each class."""
    if table.find({*FILE_COLUMNS, *SIGNER_COLUMNS, *kdkit.SPLIT_COLUMNS} - {"id", "name"}) is not None:
        return True
    if re.search("class|map|names|vocab", _file(table.origin)):
        return False
    if table.header:
        return table.find(["id"]) is not None
    return len(table.rows[0]) > 1 and None in map(kdkit.as_whole_number, table.column(0))


def _label_rows(table: kdkit.Table, file_column: str | None, label_column: str | None) -> list[Label]:
    for name in (file_column, label_column):
        if name and table.find([name]) is None:
            found = f"has {kdkit.first_few(table.header, 9)}" if table.header else "has no header with that name"
            raise kdkit.KdkitError(f"{table.origin} has no column '{name}'; it {found}")
    wanted = ([file_column] if file_column else FILE_COLUMNS, [label_column] if label_column else LABEL_COLUMNS)
    file, label = map(table.find, wanted) if table.header else (0, 1)
    signer, labels = table.find(SIGNER_COLUMNS), None
    others = {file, signer, table.find(kdkit.SPLIT_COLUMNS)}
    if not label_column and (marked := table.one_hot([c for c in range(len(table.header)) if c not in others])):
        labels = [";".join(names) for names in marked]
    if file is None or (label is None and labels is None) or (not table.header and len(table.rows[0]) > 2):
        found = f"has {kdkit.first_few(table.header, 9)}" if table.header else f"has {len(table.rows[0])} and no header"
        raise kdkit.KdkitError(
            f"{table.origin} needs the columns `file` and `label`, and optionally `signer` and `split`; it {found}. "
            "Columns of other names are chosen with data.file_column and data.label_column"
        )
    labels = labels or table.labels(label or 0)
    if cell := kdkit.several_labels(name for name in labels if " " not in name):  # spaces part a sentence's glosses
        raise kdkit.KdkitError(f"{table.origin} gives a clip several labels, such as '{cell}'; a clip has one")
    splits: list[Any] = table.splits() or [None] * len(table.rows)
    return [
        Label(
            row[file],
            name,
            split or kdkit.split_in_name(table.origin),
            None if signer is None else _text(row[signer]),
            f"{table.origin}:{line}",
        )
        for row, name, split, line in zip(table.rows, labels, splits, table.lines, strict=True)
    ]
