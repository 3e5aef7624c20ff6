"""Tables as people save them: any common separator, letter case, empty rows, or a title."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from kdkit.errors import KdkitError, first_few

SEPARATORS = ",;\t|"
FILE_COLUMNS = (
    *("path", "file_path", "image_path", "img_path", "file", "file_name", "fname", "image", "image_name", "img"),
    *("image_id", "video", "video_id", "clip", "clip_id", "sample", "sample_id", "id", "ids", "id_code", "name"),
)
LABEL_COLUMNS = ("label", "labels", "class", "class_name", "category", "target", "tags", "y")
SPLIT_COLUMNS = ("split", "subset", "set", "partition", "is_valid", "is_test")
_MAY_HOLD_SPLITS = ("fold", "phase", "mode", "type", "usage", "stage", "dataset", "part", "group")
_LINES_JUDGED = 200
_SPLITS = {"train": "train(ing)?", "val": "val(id|idation)?|dev|eval", "test": "test(ing)?"}


def plain_name(name: str) -> str:
    """So that `File Name`, `file_name` and `filename` are one. A minus sign stays."""
    return re.sub(r"[\s_]+|-(?!\d)|(?<=[^\s_])-", "", as_printed(name).casefold())


def as_printed(name: str) -> str:
    """Equal for names that differ only in kinds of space, invisible marks or the coding of accents."""
    visible = re.sub("[\u00ad\u200b\u200e\u200f\u2060\ufeff]", "", unicodedata.normalize("NFC", name))
    return " ".join(visible.split())


def spelt_alike(names: Sequence[str], keep_case: bool = False) -> list[str]:
    """Names that print the same, by default in any letter case, all get their commonest spelling."""
    printed = {
        name: as_printed(name if keep_case else name.casefold()) for name, _ in reversed(Counter(names).most_common())
    }
    usual = {key: name for name, key in printed.items()}
    return [usual[printed[name]] for name in names]


def several_labels(cells: Iterable[str]) -> str | None:
    """A cell that lists several labels, if there is one. A single name may hold a comma, as ImageNet's do."""
    parts = {cell: {part.strip() for part in cell.split(",")} for cell in sorted(set(cells))}
    uses = Counter(part for own in parts.values() for part in own)
    shared = [cell for cell, own in parts.items() if len(own) > 1 and any(uses[part] > 1 for part in own)]
    plain = [cell for cell in parts if re.search(r"\w\s*[;|]\s*\w|^\d+( \d+)+$", cell)]
    spaced = [cell for cell in parts if " " in cell]
    if all(set(cell.split()) <= parts.keys() for cell in spaced):  # `scab rust`, beside `scab` and `rust`
        plain += spaced
    return next(iter(plain + shared * (len(shared) > len(parts) / 10)), None)


def as_label(cell: str) -> str:
    """A whole number as such, however a spreadsheet or `np.savetxt` wrote it. `NaN` and -1 stand for nothing."""
    if re.fullmatch(r"-?\d+\.\d+(e[+-]\d\d)?", cell, re.IGNORECASE) and float(cell).is_integer():
        cell = str(int(float(cell)))
    return "" if cell.lower() in ("nan", "-1") else cell


def as_whole_number(cell: str) -> int | None:
    whole = as_label(cell)
    return int(whole) if whole.isdecimal() and len(whole) < 10 else None


def split_named(word: str) -> str | None:
    """`train`, `val` or `test`, however it is spelt."""
    word = re.sub("(set|list|data)$", "", word.strip().lower())
    return next((split for split, spellings in _SPLITS.items() if re.fullmatch(spellings, word)), None)


def split_in_name(file: str) -> str | None:
    """The one split that a name such as `labels_val.csv` mentions."""
    found = set(map(split_named, re.split("[^A-Za-z]+", file.rpartition("/")[2]))) - {None}
    return found.pop() if len(found) == 1 else None


@dataclass(frozen=True)
class Table:
    origin: str
    header: list[str]
    """Empty, if the table has none."""
    rows: list[list[str]]
    lines: list[int]
    """Each row's line in the file."""

    def find(self, names: Iterable[str]) -> int | None:
        """The column that has the first of these names."""
        header = [plain_name(cell) for cell in self.header]
        for name in map(plain_name, names):
            if header.count(name) > 1:
                raise KdkitError(f"{self.origin} has several columns named '{self.header[header.index(name)]}'")
            if name in header:
                return header.index(name)
        return None

    def column(self, position: int) -> list[str]:
        return [row[position] for row in self.rows]

    def labels(self, position: int) -> list[str]:
        """A column of names: `7.0` is 7, letter case makes no new name, and `NaN` is empty.

        So is -1, unless the only other label is 1.
        """
        cells = list(map(as_label, given := self.column(position)))
        if set(cells) <= {"", "1", "+1"}:
            cells = [
                "1" if cell else "-1" if text.startswith("-1") else "" for cell, text in zip(cells, given, strict=True)
            ]
            cells = cells if "1" in cells else [""] * len(cells)
        for line, cell in zip(self.lines, cells, strict=True):
            if re.fullmatch(r"#[A-Z/0]+[!?]|#N/A", cell):
                raise KdkitError(f"{self.origin}:{line}: {cell} is a spreadsheet's error, not a label")
        return spelt_alike(cells)

    def flags(self, columns: Sequence[int]) -> np.ndarray | None:
        """[rows, columns] of booleans, if every cell is 0 or 1, or true or false."""
        cells = np.array([[as_label(row[column]).lower() for column in columns] for row in self.rows], str)
        return np.isin(cells, ("1", "true")) if np.isin(cells, ("0", "1", "false", "true")).all() else None

    def one_hot(self, columns: Sequence[int]) -> list[list[str]] | None:
        """Each row's marked columns, if there are several and all hold flags. Roboflow's `Unlabeled` is no class."""
        if not self.header or len(columns) < 2 or (flags := self.flags(columns)) is None:
            return None
        names = [self.header[column] for column in columns]
        return [[n for n in compress(names, row) if n.lower() not in ("unlabeled", "unlabelled")] for row in flags]

    def split_at_spaces(self, extensions: Iterable[str]) -> Table:
        """A single column as files and labels, if its lines are like `cats/tom 1.jpg 3`, `3 tom.jpg` or `tom 3`."""
        if self.header or not self.rows or len(self.rows[0]) > 1:
            return self
        file = f"(?P<file>.+?(?:{'|'.join(map(re.escape, extensions))}))"
        for pattern, enough in (
            (rf"{file} +(?P<label>.+)", any),
            (rf"(?P<label>\d+) +{file}", all),
            (r"(?P<file>.*\S) +(?P<label>\d+)", all),
        ):
            if enough(found := [re.fullmatch(pattern, row[0], re.IGNORECASE) for row in self.rows]):
                pairs = zip(found, self.rows, strict=True)
                return replace(self, rows=[[m["file"], m["label"]] if m else [row[0], ""] for m, row in pairs])
        return self

    def only(self, wanted: Sequence[bool]) -> Table:
        return replace(self, rows=list(compress(self.rows, wanted)), lines=list(compress(self.lines, wanted)))

    def splits(self) -> list[str] | None:
        """Each row's, if there is a column for them."""
        by_values = (n for n, name in enumerate(self.header) if plain_name(name) in _MAY_HOLD_SPLITS)
        unnamed = next((n for n in by_values if all(map(split_named, self.column(n)))), None)
        if (column := unnamed if (named := self.find(SPLIT_COLUMNS)) is None else named) is None:
            return None
        flagged = split_in_name(self.header[column])  # as in fastai's `is_valid`
        flags = dict.fromkeys(("true", "1"), flagged) | dict.fromkeys(("false", "0"), flagged and "train")
        splits = [split_named(cell) or flags.get(cell.lower()) or "" for cell in self.column(column)]
        if wrong := [
            f"line {line}: '{row[column]}'" for line, row, s in zip(self.lines, self.rows, splits, strict=True) if not s
        ]:
            raise KdkitError(f"{self.origin}: a split is train, val or test; {first_few(wrong)}")
        return splits

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """[rows, columns]. Where commas do not separate the cells, they may be decimal marks, if that is plain."""
        cells = [[row[column] for column in columns] for row in self.rows]
        commas = [cell for row in cells for cell in row if "," in cell]
        decimal = any(not re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", cell) for cell in commas)
        values = np.empty((len(cells), len(columns)))
        for number, (line, row) in enumerate(zip(self.lines, cells, strict=True)):
            try:
                values[number] = [float(cell.replace(",", ".") if decimal else cell) for cell in row]
            except ValueError as error:
                cell = str(error).rpartition(": ")[2]
                raise KdkitError(f"{self.origin}:{line}: {cell} is not a plain number, such as 1234.5") from None
        return values


def decoded(content: bytes, origin: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise KdkitError(f"{origin} is not UTF-8 text (byte {error.start}); save it as CSV or text, in UTF-8") from None


def read_table(content: bytes, origin: str, known_columns: Iterable[str]) -> Table:
    """Its header is the first row of full width with one of `known_columns`; what stands above that is a title."""
    text, known = decoded(content, origin), set(map(plain_name, known_columns))
    try:
        numbered = _rows(text, max(SEPARATORS, key=lambda separator: _fit(text, separator, known)))
    except csv.Error as error:
        raise KdkitError(f"{origin} cannot be read as a table: {error}") from None
    if not numbered:
        raise KdkitError(f"{origin} is empty")
    start = _header_position(numbered, known)
    header = [] if start is None else numbered[start][1]
    width = len(header) or _usual_width(numbered)
    if start is not None:
        body = [(line, row) for line, row in numbered[start + 1 :] if row != header]
    else:
        body = numbered[next(n for n, (_, row) in enumerate(numbered) if len(row) >= min(2, width)) :]
    if wide := [line for line, row in body if len(row) > width]:
        raise KdkitError(f"{origin} has more than {width} values on line {first_few(wide)}; is a separator unquoted?")
    return Table(origin, header, [row + [""] * (width - len(row)) for _, row in body], [line for line, _ in body])


def _rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    reader, rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True), []
    for row in reader:
        cells = [cell.strip().strip("\0") for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith("```"):
            rows.append((reader.line_num, cells))
    return rows


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(row) for _, row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _header_position(rows: list[tuple[int, list[str]]], known: set[str]) -> int | None:
    """A class may be called `sign` or `word`, so one such name marks a header only in the first row after a title."""
    width, is_first = _usual_width(rows), True
    for position, (_, row) in enumerate(rows[:20]):
        if len(row) >= min(2, width):
            named = len(known & set(map(plain_name, row)))
            if named > 1 or (named and is_first and not row[0].isdecimal()):
                return position
            is_first = is_first and len(row) < width
    return None


def _fit(text: str, separator: str, known: set[str]) -> tuple[bool, int]:
    """Whether this separator reveals a header, and how many of the first rows it splits alike."""
    rows = _rows("\n".join(text.split("\n", _LINES_JUDGED)[:_LINES_JUDGED]), separator)
    width = _usual_width(rows)
    return _header_position(rows, known) is not None, sum(len(row) == width > 1 for _, row in rows)
