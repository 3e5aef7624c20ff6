"""What a set of clips holds, and what about it could mislead."""

import hashlib
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import kdkit
from kdkit_skeleton.clips import Clips, is_packed, read_packed
from kdkit_skeleton.edge import Preparer
from kdkit_skeleton.layouts import Layout, preparer_settings
from kdkit_skeleton.reading.options import FileOptions
from kdkit_skeleton.reading.packing import pack

SPLITS = ("train", "val", "test")


@contextmanager
def read_for_a_look(
    options: FileOptions, layout: Layout | None = None, dimensions: int = 2
) -> Iterator[tuple[Clips, dict[str, Any]]]:
    """The clips and the reader's report, leaving nothing behind."""
    if is_packed(options.path):
        kdkit.read_npz(options.path)
        yield read_packed(options.path, options), {"formats": {"packed clips": None}}
        return
    joints = layout.joints if layout else []
    with tempfile.TemporaryDirectory(prefix=".kdkit-", dir=".", ignore_cleanup_errors=True) as scratch:
        with (packed := Path(scratch, "clips.npz")).open("wb") as file:
            report = pack(options, options.hints(joints, dimensions), joints, file, Path(scratch))
        yield read_packed(packed, origin=str(options.path)), report


def findings(clips: Clips, report: dict[str, Any], uses_unlabelled: bool = False) -> list[str]:
    """How much was found and used, and what was left out or passed over, in words."""

    def counted(lists: dict[str, list[str]]) -> list[str]:
        return [f"{what}: {len(names)} ({kdkit.first_few(names)})" for what, names in lists.items() if names]

    def tally(what: str, found: int, used: int) -> str:
        return f"{what}: {found} found, {used} used, {found - used} left out"

    def with_causes(key: str) -> list[str]:
        return [f"{name} ({cause})" for name, cause in report.get(key, {}).items()]

    lines, unlabelled = [], clips.ids[clips.labels < 0].tolist()
    if files := report.get("files"):
        lines += [tally("Files", files["found"], files["read"]), *counted(files["left_out"])]
    absent = {"Clips skipped": with_causes("skipped"), "Clips set aside": with_causes("clips_left_out")}
    found = len(clips.ids) + sum(map(len, absent.values()))
    lines += [tally("Clips", found, len(clips.ids) - (0 if uses_unlabelled else len(unlabelled)))]
    lines += counted({"Clips with no label": unlabelled} | absent)
    if rows := report.get("label_rows"):
        spare = report["labels_without_clip"]
        lines += [tally("Rows of labels", rows, rows - len(spare)), *counted({"Labels with no clip": spare})]
    if clips.origins:
        lines.append(f"Coordinates are relative to {', '.join(clips.origins)}, so (0, 0) is not missing there.")
    return [*lines, *counted(report.get("not_read", {})), *report.get("notes", [])]


def describe(clips: Clips, layout: Layout | None) -> dict[str, Any]:
    sizes = np.bincount(clips.labels[clips.labels >= 0], minlength=len(clips.classes))
    in_training = set(clips.labels[clips.splits == "train"].tolist())
    signers = {split: set(clips.signers[(clips.splits == split) & (clips.signers >= 0)].tolist()) for split in SPLITS}
    missing, copies, unusable = _scan(clips, layout)
    return {
        "clips": {split: int((clips.splits == split).sum()) for split in SPLITS},
        "joints": len(clips.joints),
        "channels": clips.channels,
        "origins": clips.origins,
        "units_are_square": clips.has_square_units,
        "classes": dict(zip(clips.classes, sizes.tolist(), strict=True)),
        "classes_without_training_clips": [name for n, name in enumerate(clips.classes) if n not in in_training],
        "clips_without_label": clips.ids[clips.labels < 0].tolist(),
        "signers": {split: len(found) for split, found in signers.items()},
        "clips_of_unknown_signers": int((clips.signers < 0).sum()),
        "shared_signers": {f"{a} and {b}": len(signers[a] & signers[b]) for a, b in itertools.combinations(SPLITS, 2)},
        "frames": dict(
            zip(("least", "median", "most"), np.percentile(clips.lengths, [0, 50, 100]).tolist(), strict=True)
        ),
        "missing": missing,
        "duplicates_across_splits": copies,
        "unusable": unusable,
    }


def _scan(clips: Clips, layout: Layout | None) -> tuple[dict[str, float], list[list[str]], dict[str, str]]:
    """Each joint's share of frames without it; equal clips in different splits; and clips that a run would refuse."""
    preparer = layout and Preparer(preparer_settings(layout, clips, dimensions=2))
    absent, by_digest, unusable = np.zeros(len(clips.joints)), defaultdict(list), {}
    with kdkit.track("Looking at clips", len(clips.ids)) as advance:
        for row, name in enumerate(clips.ids.tolist()):
            points = (raw := clips.raw(row))["keypoints"]
            absent += (~clips.seen(row)).sum(0)
            try:
                by_digest[hashlib.sha256((preparer.normalise(raw) if preparer else points).tobytes()).digest()].append(
                    row
                )
            except ValueError as error:
                unusable[name] = str(error)
            advance()
    copies = [
        [f"{clips.ids[row]} ({clips.splits[row]})" for row in rows]
        for rows in by_digest.values()
        if len(rows) > 1 and len(set(clips.splits[rows])) > 1
    ]
    shares = dict(zip(clips.joints, (absent / clips.lengths.sum()).round(4).tolist(), strict=True))
    return (
        {name: share for name, share in shares.items() if not layout or name.lower() in map(str.lower, layout.joints)},
        copies,
        unusable,
    )
