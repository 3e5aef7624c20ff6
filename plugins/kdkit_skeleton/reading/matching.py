"""Gives each clip its label, split and signer, from label files, from its own file, or from its folders."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import kdkit
from kdkit_skeleton.reading.folders import FolderLevels
from kdkit_skeleton.reading.labels import Label, Labels
from kdkit_skeleton.reading.options import FileOptions

USUAL_SIGNER_PATTERN = r"signer[_-]?(\d+)"
_DECORATIONS = re.compile(
    r"(_color|_keypoints|\.(npy|npz|json|pose|parquet|pkl|pickle|csv|tsv|txt|mp4|m4v|avi|mov|mkv|webm|mpe?g|wmv|3gp))+$"
)


@dataclass
class Entry:
    """One clip, as far as it is known."""

    id: str
    label: str | None = None
    split: str | None = None
    signer: str | None = None


@dataclass
class Matched:
    classes: list[str] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    """For each clip; -1 without a label."""
    labels_without_clip: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    options_used: set[str] = field(default_factory=set)


def match(entries: list[Entry], labels: Labels, unreadable: list[str], options: FileOptions) -> Matched:
    matched, pattern = Matched(), re.compile(options.signer_pattern or USUAL_SIGNER_PATTERN, re.IGNORECASE)
    in_folders = FolderLevels([entry.id for entry in entries])
    for entry in entries:
        entry.split = entry.split or in_folders.split_of(entry.id)
    _apply_rows([*entries, *map(Entry, unreadable)], labels.rows, matched)
    if not options.label_pattern or not labels.rows or any(row.split or row.signer for row in labels.rows):
        matched.options_used.add("labels")
    if options.label_pattern:
        for entry in entries:
            entry.label = found[1] if (found := re.search(options.label_pattern, entry.id)) else None
    elif not any(row.label for row in labels.rows) and all(entry.label is None for entry in entries):
        for entry, label in zip(entries, in_folders.classes(pattern), strict=True):
            entry.label = label
    if not any(entry.split for entry in entries):
        in_folders.refuse_if_partly_splits({entry.label for entry in entries})
    elif any(e.split == "train" for e in entries) and (loose := [e.id for e in entries if e.label and not e.split]):
        matched.faults.append(
            f"{kdkit.first_few(loose)}: in no split, unlike the others; name their file or folder for one"
        )
    for entry in entries:
        if entry.signer is None and (found := pattern.search(entry.id)):
            entry.signer = found[1]
            matched.options_used.add("signer_pattern")
        elif entry.signer is None and options.signer_pattern:
            matched.faults.append(f"{entry.id}: data.signer_pattern finds no signer in this path")
        if entry.signer:
            entry.signer = (
                entry.signer.casefold() if (number := kdkit.as_whole_number(entry.signer)) is None else str(number)
            )
    _number_classes(entries, labels, matched)
    return matched


def bare_name(name: str) -> str:
    return _endings(name)[-1]


def _endings(name: str) -> list[str]:
    """Without extensions, and then without ever more of its folders. A spreadsheet may have dropped leading zeros."""
    *folders, file = name.replace("\\", "/").removeprefix("./").casefold().split("/")
    file = _DECORATIONS.sub("", file)
    parts = [*folders, file if (number := kdkit.as_whole_number(file)) is None else str(number)]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _apply_rows(entries: list[Entry], rows: list[Label], matched: Matched) -> None:
    by_ending, by_whole = defaultdict(list), defaultdict(list)
    for entry in entries:
        by_whole[(endings := _endings(entry.id))[0]].append(entry)
        for ending in endings:
            by_ending[ending].append(entry)
    given: dict[str, Label] = {}
    own_splits = {id(entry): entry.split for entry in entries}
    for row in rows:
        whole, *shorter = _endings(row.clip)
        found = by_ending.get(whole) or next(filter(None, map(by_whole.get, shorter)), [])
        if row.split:  # each split may have a clip of this name; a table may also hold out some of train
            alike = [entry for entry in found if own_splits[id(entry)] == row.split]
            found = alike or [entry for entry in found if own_splits[id(entry)] in (None, "train")]
        if not found:
            matched.labels_without_clip.append(row.clip)
        elif len(found) > 1:
            matched.faults.append(f"{row.where}: {row.clip} could be {kdkit.first_few((e.id for e in found), 3)}")
        elif _contradict(earlier := given.setdefault(found[0].id, row), row):
            matched.faults.append(f"{row.where}: {row.clip} has another label or split in {earlier.where}")
        else:
            entry, numbers = found[0], [kdkit.as_whole_number(label or "") for label in (found[0].label, row.label)]
            if None not in numbers and numbers[0] != numbers[1]:
                matched.faults.append(
                    f"{row.where}: {row.clip} is class {row.label} here, and {entry.label} in its own file"
                )
            entry.label, entry.split = row.label or entry.label, row.split or entry.split
            entry.signer = row.signer or entry.signer
            given[entry.id] = replace(row, label=row.label or earlier.label, split=row.split or earlier.split)


def _contradict(one: Label, other: Label) -> bool:
    return any(a and b and a != b for a, b in ((one.label, other.label), (one.split, other.split)))


def _refuse_a_title(names: list[str], used: set[int], origin: str) -> None:
    """A title and a header would shift every name, and leave the last one or two without clips."""
    if used == set(range(len(used))) and len(names) - len(used) in (1, 2):
        kdkit.refuse_idle_option(
            f"{origin} has {len(names)} lines, and the labels use {len(used)}. If '{names[0]}' is a title, remove it. "
            "If it is the first class, put `class` on a line above it"
        )


def _number_classes(entries: list[Entry], labels: Labels, matched: Matched) -> None:
    """Classes come from the label files rather than the clips at hand, so that missing clips renumber nothing."""
    used = {entry.label for entry in entries if entry.label} | {row.label for row in labels.rows if row.label}
    lists = {tuple(sorted(names.items())) for names in labels.class_names.values()}
    if len(lists) > 1:
        raise kdkit.KdkitError(
            f"{kdkit.first_few(labels.class_names)} list different classes; choose with data.class_names"
        )
    listed = dict(lists.pop()) if lists else {}
    known: dict[str, Any] = {}
    if used and all(kdkit.as_whole_number(label) is not None for label in used):
        known = {label: number for label in used if (number := kdkit.as_whole_number(label)) in listed or not listed}
        repeats, highest = Counter(listed.values()), max(known.values(), default=-1)
        if labels.bare_class_lists & labels.class_names.keys():
            _refuse_a_title(list(listed.values()), set(known.values()), kdkit.first_few(labels.class_names))
        names = {
            n: f"{listed[n]} ({n})" if repeats.get(listed.get(n, ""), 0) > 1 else listed.get(n, str(n))
            for n in [n for n in listed if n <= highest] or known.values()
        }
    else:
        order = list(listed.values()) or labels.class_order or sorted(used)
        spellings = [*order, *used]
        alike = dict(zip(spellings, kdkit.spelt_alike(spellings), strict=True))
        positions = {alike[name]: position for position, name in reversed(list(enumerate(order)))}
        known = {label: positions[alike[label]] for label in used if alike[label] in positions}
        names = {position: order[position] for position in known.values()}
    numbers = {key: number for number, key in enumerate(sorted(names))}
    matched.classes = [names[key] for key in numbers]
    for entry in entries:
        if entry.label and entry.label not in known:
            matched.faults.append(
                f"{entry.id}: its label '{entry.label}' is not in {kdkit.first_few(labels.class_names)}"
            )
        matched.numbers.append(numbers[known[entry.label]] if entry.label in known else -1)
