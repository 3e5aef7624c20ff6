"""Reads clips in the forms that estimators and toolkits save them, for training and on the device alike.

A clip is a dict: `keypoints` [frames, joints, channels] with NaN for a missing point, `joints`, `channels` and
`format`, and whatever its file also says: `aspect`, `fps`, `label`, `split`. Every fault is a `ValueError`. For the
account of a whole set, it may also have `options_used`, `part_order`, `left_out` (why) and `not_read` (lists by kind).
"""

import json
import os
import posixpath
import re
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

import numpy as np

from . import arrays, documents, pickles, tables, tools
from .arrays import Clip
from .orders import Hints
from .tables import TABLE_EXTENSIONS, holds_a_clip

__all__ = [
    "CLIP_EXTENSIONS",
    "TABLE_EXTENSIONS",
    "Clip",
    "Hints",
    "NotAClip",
    "group_frames",
    "holds_a_clip",
    "read_clips",
    "read_group",
]

CLIP_EXTENSIONS = (".npy", ".npz", ".json", ".pose", ".parquet", ".pkl", ".pickle")
MOST_JSON_BYTES = 2**28


class NotAClip(ValueError):
    """A sound file that holds something else, such as labels."""

    def __init__(self, value: Any) -> None:
        super().__init__("it holds no keypoints in any form that kdkit reads")
        self.value = value


def parse_file(name: str, content: bytes, hints: Hints) -> List[Tuple[Optional[str], Clip]]:
    """Its clips, each with its own name if the file has several. A faulty one among those is `{"fault": cause}`."""
    if not content:
        raise ValueError("the file is empty")
    if content.startswith(b"\x93NUMPY"):
        return arrays.clips_in_array(arrays.load_npy(content), hints)
    if content.startswith(b"PK"):
        return arrays.clips_in_npz(content, hints)
    if content.startswith(b"PAR1"):
        return [(None, tools.from_parquet(content))]
    if name.lower().endswith(".pose"):
        return [(None, tools.from_pose(content))]
    if name.lower().endswith(TABLE_EXTENSIONS) and holds_a_clip(content):
        return [(None, tables.from_table(content, hints))]
    if name.lower().endswith(TABLE_EXTENSIONS):
        raise ValueError("it is a table with no keypoints in any form that kdkit reads")
    if name.lower().endswith((".pkl", ".pickle")):
        value = pickles.load_data(content)
        found = documents.from_pickle(value, hints)
    elif name.lower().endswith(".json"):
        value = _load_json(content)
        found = documents.from_json(value, hints)
    else:
        raise ValueError("it is damaged, or none of: {}".format(", ".join(CLIP_EXTENSIONS)))
    if found is None:
        raise NotAClip(value)
    return found


def group_frames(names: Sequence[str], read: Callable[[str], bytes]) -> Dict[str, List[str]]:
    """Each clip's one file, or its frames' files in order. A clip of many files is named by their folder and prefix."""
    frames: Dict[str, List[Tuple[int, str]]] = {}
    for name in names:
        folder, file = posixpath.split(name)
        found = re.fullmatch(r"(.*?)_?(\d{6,})_keypoints\.json|(?:frame)?[_-]?(\d+)\.npy", file, re.IGNORECASE)
        if found:
            prefix = "" if found.group(1) == posixpath.basename(folder) else found.group(1) or ""
            frames.setdefault(posixpath.join(folder, prefix).rstrip("/"), []).append(
                (int(found.group(2) or found.group(3)), name)
            )
    clips = {clip: [name for _, name in sorted(numbered)] for clip, numbered in frames.items()}
    clips = {
        clip: files
        for clip, files in clips.items()
        if files[0].lower().endswith(".json") or any(_is_one_frame(read(file)) for file in files[:3])
    }
    taken = {name for files in clips.values() for name in files}
    clips.update((name, [name]) for name in names if name not in taken)
    order = {name: position for position, name in enumerate(names)}
    return dict(sorted(clips.items(), key=lambda clip: order[clip[1][0]]))


def _is_one_frame(content: bytes) -> bool:
    """A whole clip's .npy may be named by a number too."""
    try:
        array = arrays.load_npy(content)
    except ValueError:
        return False
    return array.size > 0 and (array.ndim == 1 or (array.ndim == 2 and array.shape[1] <= 4))


def read_group(
    name: str, files: Sequence[str], read: Callable[[str], bytes], hints: Hints
) -> List[Tuple[Optional[str], Clip]]:
    if list(files) == [name]:
        return parse_file(name, read(name), hints)
    return [(None, _parse_frames([(file, read(file)) for file in files], hints))]


def _parse_frames(files: Sequence[Tuple[str, bytes]], hints: Hints) -> Clip:
    """One clip from a file for each frame, in order."""
    arrays.require_length(len(files))
    frames, as_json = [], files[0][0].lower().endswith(".json")
    for name, content in files:
        try:
            frames.append(_load_json(content) if as_json else arrays.load_npy(content))
        except ValueError as error:
            raise ValueError("{}: {}".format(os.path.basename(name), error)) from None
    if as_json:
        return documents.from_openpose(frames)
    if len({frame.shape for frame in frames}) > 1:
        raise ValueError("its frames have different shapes: {}".format(sorted({frame.shape for frame in frames})))
    clip = arrays.interpret(np.stack(frames), hints)
    return dict(clip, format=clip["format"] + ", a file a frame")


def read_clips(path: str, hints: Hints) -> List[Tuple[str, Clip]]:
    """(name, clip) pairs from a file, or from a folder of clips' files or of frames' files."""
    names = [path]
    if os.path.isdir(path):
        names = [
            name
            for name in (posixpath.join(path, file) for file in sorted(os.listdir(path)))
            if name.lower().endswith(CLIP_EXTENSIONS)
            or (name.lower().endswith(TABLE_EXTENSIONS) and holds_a_clip(_bytes_of(name)))
        ]
    groups = group_frames(names, _bytes_of) if names != [path] else {path: names}
    if not groups:
        raise ValueError("it has no clips ({}, .csv)".format(", ".join(CLIP_EXTENSIONS)))
    return [
        (name if own is None else "{}:{}".format(name, own), clip)
        for name, files in groups.items()
        for own, clip in read_group(name, files, _bytes_of, hints)
    ]


def _bytes_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _load_json(content: bytes) -> Any:
    if len(content) > MOST_JSON_BYTES:
        raise ValueError("a JSON file may have {} MiB at most".format(MOST_JSON_BYTES >> 20))
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError("it is cut short, or not valid JSON: {}".format(error)) from None
