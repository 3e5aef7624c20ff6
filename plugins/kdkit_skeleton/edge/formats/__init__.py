"""Reads clips in the forms that estimators and toolkits save them, for training and on the device alike.

A clip is a dict: `keypoints` [frames, joints, channels] with NaN for a missing point, `joints`, `channels` and
`format`, and whatever its file also says: `aspect`, `fps`, `label`, `split`. Every fault is a `ValueError`.
"""

import json
import os
import re
from typing import Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from . import arrays, documents, pickles, tools
from .arrays import Clip, Hints

__all__ = ["CLIP_EXTENSIONS", "Clip", "Hints", "NotAClip", "frame_number", "parse_file", "parse_frames", "read_clips"]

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
    if name.lower().endswith((".pkl", ".pickle")):
        value = pickles.load_data(content)
        found = documents.from_pyskl(value, hints)
    elif name.lower().endswith(".json"):
        value = _load_json(content)
        found = documents.from_json(value, hints)
    else:
        raise ValueError("it is damaged, or none of: {}".format(", ".join(CLIP_EXTENSIONS)))
    if found is None:
        raise NotAClip(value)
    return found


def frame_number(name: str) -> Optional[Tuple[str, int]]:
    """For a name that may be one frame's file: its clip's name within the folder, and the frame's number."""
    found = re.fullmatch(r"(.*?)_?(\d+)_keypoints\.json|((?:frame)?)[_-]?(\d+)\.npy", name, re.IGNORECASE)
    return found and (found.group(1) or "", int(found.group(2) or found.group(4)))


def is_one_frame(content: bytes) -> bool:
    """A clip's own .npy may be named by a number too."""
    try:
        shape = arrays.load_npy(content).shape
    except ValueError:
        return False
    return len(shape) == 1 or (len(shape) == 2 and shape[1] <= 4)


def parse_frames(files: Sequence[Tuple[str, bytes]], hints: Hints) -> Clip:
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
    """(name, clip) pairs from a file, or from a folder with a file for each frame."""
    if not os.path.isdir(path):
        found = parse_file(path, _bytes_of(path), hints)
        return [(path if name is None else "{}:{}".format(path, name), clip) for name, clip in found]
    clips: Dict[str, List[Tuple[int, str]]] = {}
    for name in os.listdir(path):
        frame = frame_number(name)
        if frame:
            clips.setdefault(frame[0], []).append((frame[1], os.path.join(path, name)))
    if not clips:
        raise ValueError("a folder is one clip: 1.npy, 2.npy and so on, or OpenPose's *_keypoints.json")
    return [
        (os.path.join(path, name), parse_frames([(file, _bytes_of(file)) for _, file in sorted(frames)], hints))
        for name, frames in sorted(clips.items())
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
