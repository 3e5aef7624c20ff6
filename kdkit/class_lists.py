"""Lists of class names: one on each line, or each with its number."""

import re
from pathlib import Path

from kdkit.errors import KdkitError
from kdkit.text_tables import SEPARATORS, Table, as_whole_number, decoded, plain_name, read_table

# AUTSL's list has Turkish names, which are the signs', beside English ones.
_NAME_COLUMNS = ("tr", "name", "class_name", "label", "class", "gloss", "category")
_NUMBER_COLUMNS = ("class_id", "label_id", "index", "id")
_HEADER = re.compile("(class|label|gloss|category)(names?)?|classes|labels|glosses|categories|names")
_HEADER_OR_CLASS = ("name", "sign", "word")
_QUOTES_AND_SEPARATORS = f" '\"{SEPARATORS}"


def read_names(path: Path) -> list[str]:
    """The classes of a list, in the order of their numbers."""
    return [name for _, name in sorted(read_class_list(path.read_bytes(), str(path)).items())]


def read_class_list(content: bytes, origin: str) -> dict[int, str]:
    """The names by their numbers. Those that have none are counted from 0."""
    if numbered := numbered_classes(content, origin):
        return numbered
    names = [
        line.strip(_QUOTES_AND_SEPARATORS) if line[0] in "'\"" else line.rstrip(SEPARATORS)
        for line in _lines(content, origin)
    ]
    if not names:
        raise KdkitError(f"{origin} is empty")
    if plain_name(names[0]) in _HEADER_OR_CLASS:
        raise KdkitError(
            f"{origin} starts with '{names[0]}', which could be a header or a class. "
            f"Remove it, or put `class` on a line above it"
        )
    header = next((line for line, name in enumerate(names[:2]) if _HEADER.fullmatch(plain_name(name))), -1)
    if header == 1 and " " not in names[0]:  # a single word above it is a class rather than a title
        header = -1
    return dict(enumerate(names[header + 1 :]))


def numbered_classes(content: bytes, origin: str) -> dict[int, str] | None:
    """None unless it has the numbers from 0 or 1, each with a name of its own."""
    try:
        in_columns = _from_columns(read_table(content, origin, [*_NAME_COLUMNS, *_NUMBER_COLUMNS]))
    except KdkitError:  # names such as ImageNet's hold commas, so their lines make no table
        in_columns = None
    return in_columns or _from_lines(_lines(content, origin))


def _lines(content: bytes, origin: str) -> list[str]:
    lines = (line.strip() for line in decoded(content, origin).splitlines())
    return [line for line in lines if line.strip(f" {SEPARATORS}") and not line.startswith("```")]


def _from_columns(table: Table) -> dict[int, str] | None:
    columns = [table.column(position) for position in range(len(table.rows[0]) if table.rows else 0)]
    if (named := table.find(_NAME_COLUMNS)) is not None and columns:
        columns.insert(0, columns.pop(named))
    numbers = [[as_whole_number(cell) for cell in column] for column in columns]
    counts = [own for own in numbers if _is_count(own)]
    words = [c for c, own in zip(columns, numbers, strict=True) if all(c) and own.count(None) > len(c) / 2]
    if not counts or not words or len(set(words[0])) < 0.9 * len(words[0]):
        return None
    return {number or 0: name for number, name in zip(counts[0], words[0], strict=True)}


def _from_lines(lines: list[str]) -> dict[int, str] | None:
    for pattern in (r"(?P<number>\d{1,9})[\s:.,;|]+(?P<name>.+)", r"(?P<name>.*[^\s:,;|])[\s:,;|]+(?P<number>\d{1,9})"):
        found = [re.fullmatch(pattern, line) for line in lines]
        pairs = [(int(match["number"]), match["name"].strip(_QUOTES_AND_SEPARATORS)) for match in found if match]
        # Up to two lines above them are a title and a header. `class 0`, `class 1` are names, not numbered ones.
        are_distinct = len({name for _, name in pairs}) >= max(2, 0.9 * len(pairs))
        has_words = not all(name.isdecimal() for _, name in pairs)
        if are_distinct and has_words and all(found[2:]) and _is_count([number for number, _ in pairs]):
            return dict(pairs)
    return None


def _is_count(numbers: list[int | None]) -> bool:
    return set(numbers) in (set(range(len(numbers))), set(range(1, len(numbers) + 1)))
