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


def findings(clips: Clips, report: dict[str, Any]) -> list[str]:
    """What was left out or passed over, in words."""
    lists = {
        "Clips with no label": clips.ids[clips.labels < 0].tolist(),
        "Labels with no clip": report.get("labels_without_clip", []),
        "Clips skipped": [f"{name} ({cause})" for name, cause in report.get("skipped", {}).items()],
    }
    counted = [f"{what}: {len(names)} ({kdkit.first_few(names)})" for what, names in lists.items() if names]
    return [*report.get("notes", []), *counted]


def describe(clips: Clips, layout: Layout | None) -> dict[str, Any]:
    sizes = np.bincount(clips.labels[clips.labels >= 0], minlength=len(clips.classes))
    in_training = set(clips.labels[clips.splits == "train"].tolist())
    signers = {split: set(clips.signers[(clips.splits == split) & (clips.signers >= 0)].tolist()) for split in SPLITS}
    missing, copies, unusable = _scan(clips, layout)
    return {
        "clips": {split: int((clips.splits == split).sum()) for split in SPLITS},
        "joints": len(clips.joints),
        "channels": clips.channels,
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
    x, y = (clips.channel(axis) for axis in "xy")
    with kdkit.track("Looking at clips", len(clips.ids)) as advance:
        for row, name in enumerate(clips.ids.tolist()):
            points = (raw := clips.raw(row))["keypoints"]
            absent += (np.isnan(points[:, :, x]) | ((points[:, :, x] == 0) & (points[:, :, y] == 0))).sum(0)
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
