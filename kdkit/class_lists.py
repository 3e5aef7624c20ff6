"""Lists of class names: one on each line, each with its number, in a table, or as JSON."""

import json
import re
from pathlib import Path
from typing import Any

from kdkit.errors import KdkitError
from kdkit.text_tables import SEPARATORS, Table, as_whole_number, decoded, plain_name, read_table

# AUTSL's list has Turkish names, which are the signs', beside English ones.
_NAME_COLUMNS = ("tr", "name", "class_name", "label_name", "label", "class", "gloss", "category")
_NUMBER_COLUMNS = (
    "class_id",
    "class_idx",
    "class_index",
    "label_id",
    "label_idx",
    "category_id",
    "id",
    "label",
    "class",
)
_ROW_NUMBER = re.compile(r"|index|unnamed:\d+")
_KINDS = "class(es)?|labels?|gloss(es)?|categor(y|ies)|actions?|gestures?|signs|words|names"
_HEADER = re.compile(f"({_KINDS})|({_KINDS}|sign|word)(names?|list)")
_HEADER_OR_CLASS = ("name", "sign", "word")
_TITLE = re.compile(rf"\b({_KINDS}|list|vocabulary|data ?set)\b|:$", re.IGNORECASE)
_QUOTES_AND_SEPARATORS = f" '\"{SEPARATORS}"


def read_names(path: Path) -> list[str]:
    """The classes of a list, in the order of their numbers."""
    return [name for _, name in sorted(read_class_list(path.read_bytes(), str(path)).items())]


def read_class_list(content: bytes, origin: str) -> dict[int, str]:
    """The names by their numbers. Those that have none are counted from 0."""
    if origin.lower().endswith(".json"):
        try:
            if names := classes_in_json(json.loads(content)):
                return names
        except (ValueError, RecursionError) as error:
            raise KdkitError(f"{origin} is not valid JSON: {error}") from None
        raise KdkitError(f"{origin} must be a list of names, or a map between names and numbers")
    if numbered := numbered_classes(content, origin):
        return numbered
    table = _as_table(content, origin)
    if table is None or len(table.header) < 2:
        return dict(enumerate(_without_header(_lines(content, origin), origin)))
    if (column := table.find(_NAME_COLUMNS)) is None or table.find(_NUMBER_COLUMNS) not in (None, column):
        raise KdkitError(f"{origin} needs a name and a number of its own for each class")
    return dict(enumerate(table.column(column)))


def numbered_classes(content: bytes, origin: str) -> dict[int, str] | None:
    """None unless each name has a number of its own: in a column such as `class_id`, or counting from 0 or 1."""
    table = _as_table(content, origin)
    return (table and _from_columns(table)) or _from_lines(_lines(content, origin))


def classes_in_json(value: Any) -> dict[int, str] | None:
    """From a list of names, or a map from names to numbers or the reverse."""
    if isinstance(value, list) and value and all(isinstance(name, str) for name in value):
        return dict(enumerate(value))
    if isinstance(value, dict) and value:
        if all(type(number) is int for number in value.values()) and sorted(value.values()) == list(range(len(value))):
            return {number: name for name, number in value.items()}
        if all(str(key).isdecimal() and isinstance(name, str) for key, name in value.items()):
            return {int(number): name for number, name in value.items()}
    return None


def _as_table(content: bytes, origin: str) -> Table | None:
    try:
        table = read_table(content, origin, [*_NAME_COLUMNS, *_NUMBER_COLUMNS, "index"])
    except KdkitError:  # names such as ImageNet's hold commas, so their lines make no table
        return None
    return table if table.rows else None


def _lines(content: bytes, origin: str) -> list[str]:
    lines = (line.strip() for line in decoded(content, origin).splitlines())
    return [line for line in lines if line.strip(f" {SEPARATORS}") and not line.startswith(("```", "# "))]


def _without_header(lines: list[str], origin: str) -> list[str]:
    names = [line.strip(_QUOTES_AND_SEPARATORS) if line[0] in "'\"" else line.rstrip(SEPARATORS) for line in lines]
    if not names:
        raise KdkitError(f"{origin} is empty")
    if plain_name(names[0]) in _HEADER_OR_CLASS:
        raise KdkitError(
            f"{origin} starts with '{names[0]}', which could be a header or a class. "
            "Remove it, or put `class` on a line above it"
        )
    # pandas calls a column without a name `0`.
    if _HEADER.fullmatch(plain_name(names[0])) or (names[0] == "0" and not any(map(str.isdecimal, names[1:]))):
        return names[1:]
    has_title = len(names) > 2 and _TITLE.search(names[0]) and _HEADER.fullmatch(plain_name(names[1]))
    return names[2:] if has_title else names


def _from_columns(table: Table) -> dict[int, str] | None:
    numbers = [list(map(as_whole_number, table.column(column))) for column in range(len(table.rows[0]))]
    words = [c for c, own in enumerate(numbers) if all(table.column(c)) and own.count(None) > len(own) / 2]
    words += [
        column for column in [table.find(["name", "class_name"])] if column is not None
    ]  # even if they are digits
    unique = [c for c, own in enumerate(numbers) if None not in own and len(set(own)) == len(own)]
    counts = [column for column in unique if _is_count(numbers[column])]
    # pandas' index counts the rows, which need not be in the classes' order.
    counts.sort(key=lambda column: bool(table.header and _ROW_NUMBER.fullmatch(plain_name(table.header[column]))))
    named_numbers = [column for name in _NUMBER_COLUMNS if (column := table.find([name])) in unique]
    named_words = [column for name in _NAME_COLUMNS if (column := table.find([name])) in words]
    number, name = next(iter(named_numbers + counts), None), next(iter(named_words + words), None)
    if number is None or name is None or len(set(table.column(name))) < 0.9 * len(table.rows):
        return None
    if not table.header and any(numbers[column] != numbers[number] for column in counts):
        raise KdkitError(f"{table.origin} numbers its classes in two ways; name the right column `class_id`")
    return {own or 0: text for own, text in zip(numbers[number], table.column(name), strict=True)}


def _from_lines(lines: list[str]) -> dict[int, str] | None:
    for pattern in (
        r"\{?(?P<number>\d{1,9})(?: -)?[\s:.,;|)=]+(?P<name>.+?)\}?",
        r"(?P<name>.*[^\s:,;|])[\s:,;|]+(?P<number>\d{1,9})",
    ):
        found = [re.fullmatch(pattern, line) for line in lines]
        pairs = [(int(match["number"]), match["name"].strip(_QUOTES_AND_SEPARATORS)) for match in found if match]
        # `class 0` and `class 1` are names, not numbered ones.
        are_names = len({name for _, name in pairs if not name.isdecimal()}) >= max(2, 0.9 * len(pairs))
        # Up to two lines above them are a title and a header, but `fist` above `1 finger` is a class.
        above = [line for line, match in zip(lines, found, strict=True) if not match]
        is_headed = not above or re.search(r"[\s,;|]", above[-1]) or _TITLE.search(above[-1])
        if are_names and is_headed and all(found[2:]) and _is_count([number for number, _ in pairs]):
            return dict(pairs)
    return None


def _is_count(numbers: list[int | None]) -> bool:
    return set(numbers) in (set(range(len(numbers))), set(range(1, len(numbers) + 1)))
