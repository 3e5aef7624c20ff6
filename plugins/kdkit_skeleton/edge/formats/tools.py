"""Clips in formats that have a library of their own: pose-format's .pose, and Kaggle's parquet."""

import importlib
import io
from typing import Any, List

import numpy as np

from . import joints as known
from .arrays import MOST_CLIP_FRAMES, Clip, clip_of, require_length
from .signer import follow_signer

_POSE_PARTS = {
    ("POSE_LANDMARKS", 33): known.POSE,
    ("POSE_LANDMARKS", 25): known.POSE[:25],
    ("LEFT_HAND_LANDMARKS", 21): known.LEFT_HAND,
    ("RIGHT_HAND_LANDMARKS", 21): known.RIGHT_HAND,
    ("pose_keypoints_2d", 25): known.BODY25,
    ("hand_left_keypoints_2d", 21): known.LEFT_HAND,
    ("hand_right_keypoints_2d", 21): known.RIGHT_HAND,
}
_KAGGLE_PARTS = {
    "pose": known.POSE,
    "left_hand": known.LEFT_HAND,
    "right_hand": known.RIGHT_HAND,
    "face": known.face(468),
}


def _library(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ValueError("reading it needs: python3 -m pip install {}".format(package)) from None


def from_pose(content: bytes) -> Clip:
    library = _library("pose_format", "pose-format")
    try:
        pose = library.Pose.read(content)
        points, scores = np.asarray(np.ma.getdata(pose.body.data)), np.asarray(pose.body.confidence)
        joints = [name for part in pose.header.components for name in _pose_joints(part)]
        width, axes = pose.header.dimensions.width, pose.header.components[0].format[:3].replace("C", "").lower()
    except Exception as error:  # the library's readers fail in several ways
        raise ValueError("it is cut short, or not a .pose file ({})".format(type(error).__name__)) from None
    require_length(len(points))
    people = np.nan_to_num(np.concatenate([points[..., : len(axes)], scores[..., None]], 3))
    followed = people[:, 0] if people.shape[1] == 1 else follow_signer(list(people), joints)
    if "z" in axes and np.abs(followed[:, :, 2]).max() < 10 < np.abs(followed[:, :, 0]).max():
        followed[:, :, 2] *= width  # x and y were made pixels, and the depth left as a fraction of the width
    return clip_of(followed, joints, [*axes, "confidence"], "pose-format", fps=float(pose.body.fps))


def _pose_joints(part: Any) -> List[str]:
    if (part.name, len(part.points)) in _POSE_PARTS:
        return _POSE_PARTS[part.name, len(part.points)]
    prefix = {"POSE_LANDMARKS": "", "FACE_LANDMARKS": "face_", "face_keypoints_2d": "face_"}.get(
        part.name, part.name + "_"
    )
    return [(prefix + name).lower() for name in part.points]


def from_parquet(content: bytes) -> Clip:
    """A row for each frame and landmark."""
    library, wanted = _library("pyarrow.parquet", "pyarrow"), ["frame", "type", "landmark_index", "x", "y", "z"]
    joints = [name for part in _KAGGLE_PARTS.values() for name in part]
    try:
        file = library.ParquetFile(io.BytesIO(content), read_dictionary=["type"])
        if not set(wanted) <= set(file.schema.names):
            raise ValueError("it needs the columns {}".format(", ".join(wanted)))
        if file.metadata.num_rows > MOST_CLIP_FRAMES * len(joints):
            raise ValueError("it has more than {:,} frames".format(MOST_CLIP_FRAMES))
        table = file.read(wanted, use_threads=False).combine_chunks()
        frame, index, *axes = (table[name].to_numpy() for name in wanted if name != "type")
        kinds = table["type"].chunk(0)
        parts = [_KAGGLE_PARTS[kind] for kind in kinds.dictionary.to_pylist()]
        first, size = np.array([[joints.index(part[0]), len(part)] for part in parts])[kinds.indices.to_numpy()].T
        if ((index < 0) | (index >= size)).any():
            raise ValueError("a `landmark_index` is beyond its part's points")
        numbers, rows = np.unique(frame, return_inverse=True)
        require_length(len(numbers))
        points = np.full((len(numbers), len(joints), 3), np.nan, np.float32)
        points[rows, first + index] = np.stack(axes, 1)
    except Exception as error:  # Arrow has exceptions of its own
        raise ValueError("it cannot be read as Kaggle's landmarks: {}".format(error)) from None
    return clip_of(points, joints, ["x", "y", "z"], "Kaggle's parquet")
