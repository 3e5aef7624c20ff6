"""Packed clips made up for a test, and a data source opened on them."""

import tempfile
from pathlib import Path

import numpy as np
import torch

import kdkit
from kdkit_skeleton.keypoints import Keypoints
from kdkit_skeleton.layouts import SIGN27

NO_CHANGE = dict.fromkeys(
    ["crop", "warp", "mirror", "rotate", "scale", "shear", "shift", "jitter", "drop_frames", "drop_joints"], 0
)


def random_clip(seed, frames=9, joints=27, channels=2):
    """In pixels, drifting slowly, with a point missing here and there."""
    rng = np.random.default_rng(seed)
    clip = rng.uniform(200, 400, (1, joints, channels)) + rng.normal(0, 3, (frames, joints, channels)).cumsum(0)
    clip[:, 3:][rng.random((frames, joints - 3)) < 0.1] = np.nan
    return clip.astype(np.float32)


def pack(path="clips.npz", clips=None, save=np.savez, **changes):
    clips = clips or [random_clip(seed, 5 + seed % 7) for seed in range(24)]
    count = len(clips)
    arrays = {
        "format": 1,
        "keypoints": np.concatenate(clips),
        "joints": SIGN27.joints,
        "channels": ["x", "y"],
        "classes": ["one", "two", "üç"],
        "lengths": [len(clip) for clip in clips],
        "labels": np.arange(count) % 3,
        "signers": np.full(count, -1),
        "splits": [("train", "train", "val", "test")[row // 3 % 4] for row in range(count)],
        "ids": [f"clip{row}" for row in range(count)],
    } | changes
    save(path, **{key: value for key, value in arrays.items() if value is not None})
    return str(path)


def open_source(path, **options):
    def obtain(fill, _):
        fill(folder := Path(tempfile.mkdtemp(prefix=".store", dir=".")))
        return folder

    return Keypoints(Keypoints.Options(path=path, **options), kdkit.Workspace(obtain, 2**40))


def inputs(source, rows, view=None, seed=0):
    rows = np.array(rows)
    return source.inputs(rows, None if view is None else kdkit.Draws(seed, rows, view), torch.device("cpu"))
