"""Reads the clips in a file, for prediction."""

import json
import os
from typing import Any, List, Tuple

import numpy as np

_DESCRIPTION = ("joints", "channels")


def read_clips(path: str) -> List[Tuple[str, Any]]:
    """(name, raw clip) pairs from an .npy array, from a .json or .npz clip, or from packed clips."""
    extension = os.path.splitext(path)[1].lower()
    if extension == ".npy":
        return [(path, np.load(path, allow_pickle=False))]
    if extension == ".json":
        with open(path, "rb") as file:
            clip = json.loads(file.read())
        clip = clip if isinstance(clip, dict) else {"keypoints": clip}
    elif extension == ".npz":
        with np.load(path, allow_pickle=False) as archive:
            clip = {key: archive[key] for key in archive.files}
    else:
        raise ValueError("a clip is an .npy, .npz or .json file")
    if "lengths" not in clip:
        return [(path, clip)]
    lacking = [key for key in ("keypoints", "ids", *_DESCRIPTION) if key not in clip]
    if lacking:
        raise ValueError("as packed clips, it lacks {}".format(", ".join(lacking)))
    clips = []
    for row, keypoints in enumerate(np.split(clip["keypoints"], np.cumsum(clip["lengths"])[:-1])):
        aspect = np.broadcast_to(clip["aspect"], clip["lengths"].shape)[row] if "aspect" in clip else None
        raw = dict({key: clip[key] for key in _DESCRIPTION}, keypoints=keypoints, aspect=aspect)
        clips.append(("{}:{}".format(path, clip["ids"][row]), raw))
    return clips
