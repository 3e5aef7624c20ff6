"""Clips in JSON and in pickles: INCLUDE's, OpenPose's, pyskl's, and plain ones."""

import re
from typing import Any, Dict, List, Optional, Sequence, Set, Tuple

import numpy as np

from . import joints as known
from .arrays import Clip, Hints, as_numbers, attempt, clip_of, from_named, interpret, joints_for, require_length
from .pickles import Array, unwrapped
from .signer import follow_signer

Found = Optional[List[Tuple[Optional[str], Clip]]]
"""None, if the document is no clip at all."""

MOST_PEOPLE = 100
_OPENPOSE_HANDS = ("hand_left_keypoints_2d", "hand_right_keypoints_2d")


def from_json(value: Any, hints: Hints) -> Found:
    if isinstance(value, dict) and "pose_x" in value:
        return [(None, _from_include(value))]
    if isinstance(value, dict) and "keypoints" in value:
        return [(None, from_named(value, hints))]
    frames = value if isinstance(value, list) else [value]
    if frames and isinstance(frames[0], dict) and "people" in frames[0]:
        return [(None, from_openpose(frames))]
    return (
        [(None, interpret(value, hints))]
        if isinstance(value, list) and (not value or isinstance(value[0], list))
        else None
    )


def _from_include(document: Dict[str, Any]) -> Clip:
    parts: List[np.ndarray] = []
    for part, count in (("pose", 33), ("hand1", 21), ("hand2", 21)):
        x, y = (as_numbers(document.get("{}_{}".format(part, axis), [])) for axis in "xy")
        counts = (count, 25) if part == "pose" else (count,)  # MediaPipe once had an upper-body model of 25
        if x.ndim != 2 or x.shape != y.shape or x.shape[1] not in counts or len(x) != len(parts[0] if parts else x):
            raise ValueError(
                "its {0}_x and {0}_y must each be [frames, {1}], not {2}".format(part, count, list(x.shape))
            )
        parts.append(np.stack([x, y], 2))
    pose, first, second = parts
    # Its two slots are not left and right, so each hand goes to the nearer wrist.
    with np.errstate(all="ignore"):
        away = [
            [np.nan_to_num(np.hypot(*(hand[:, 0] - pose[:, wrist]).T)) for wrist in (15, 16)]
            for hand in (first, second)
        ]
    crossed = (away[0][1] + away[1][0] < away[0][0] + away[1][1])[:, None, None]
    points = np.concatenate([pose, np.where(crossed, second, first), np.where(crossed, first, second)], 1)
    label = {"label": document["label"]} if isinstance(document.get("label"), (str, int)) else {}
    return clip_of(points, known.POSE[: pose.shape[1]] + known.HANDS, ["x", "y"], "INCLUDE's JSON", **label)


def from_openpose(frames: Sequence[Any]) -> Clip:
    require_length(len(frames))
    try:
        people = [[_openpose_parts(person) for person in frame["people"][:MOST_PEOPLE]] for frame in frames]
    except (TypeError, KeyError, AttributeError):
        raise ValueError("each of OpenPose's frames needs `people`, with `pose_keypoints_2d`") from None
    everyone = [parts for frame in people for parts in frame]
    bodies = {len(parts[0]) for parts in everyone} - {0}
    if not everyone:
        raise ValueError("nobody is in any of its {} frames".format(len(frames)))
    if bodies not in ({25}, {18}) or {len(hand) for parts in everyone for hand in parts[1:]} - {0, 21}:
        raise ValueError("OpenPose gives a body 25 or 18 points and a hand 21, and this has others")
    joints = known.BODY25 if bodies == {25} else known.OPENPOSE18
    sizes = [len(joints), 21, 21][: 3 if any(len(hand) for parts in everyone for hand in parts[1:]) else 1]
    joints = (joints + known.HANDS)[: sum(sizes)]

    def joined(parts: List[np.ndarray]) -> np.ndarray:
        return np.concatenate([part if len(part) else np.zeros((size, 3)) for part, size in zip(parts, sizes)])

    stacked = [np.array([joined(parts) for parts in frame]).reshape(len(frame), len(joints), 3) for frame in people]
    return clip_of(follow_signer(stacked, joints), joints, ["x", "y", "confidence"], "OpenPose's JSON")


def _openpose_parts(person: Any) -> List[np.ndarray]:
    parts = [as_numbers(person["pose_keypoints_2d"]), *(as_numbers(person.get(key, [])) for key in _OPENPOSE_HANDS)]
    if any(part.ndim != 1 or len(part) % 3 for part in parts):
        raise ValueError("OpenPose's points are flat lists of x, y and confidence")
    return [np.where(np.isfinite(part), part, 0).reshape(-1, 3) for part in parts]


def from_pyskl(value: Any, hints: Hints) -> Found:
    """One annotation, a list of them, or MMAction2's {split, annotations}. Also one bare array."""
    if isinstance(value, Array):
        return [(None, interpret(value.value, hints))]
    if isinstance(value, dict) and ("keypoint" in value or "frame_dir" in value):
        return [(None, _from_annotation(value, hints))]
    entries = value.get("annotations") if isinstance(value, dict) else value
    if not (isinstance(entries, list) and entries and all(isinstance(entry, dict) for entry in entries)):
        return None
    if not any("keypoint" in entry for entry in entries):
        raise ValueError("none of its {} annotations has a `keypoint` array".format(len(entries)))
    splits = _splits_by_name(value.get("split")) if isinstance(value, dict) else {}
    names = [entry.get("frame_dir", entry.get("filename")) for entry in entries]
    names = [str(name if isinstance(name, (str, int)) else row) for row, name in enumerate(names)]
    clips = [attempt(_from_annotation, entry, hints) for entry in entries]
    for name, clip in zip(names, clips) if splits else ():
        if len(splits.get(name, ())) == 1:
            clip["split"] = min(splits[name])
        else:
            clip["fault"] = "it must be in the lists of one split, and is in: {}".format(
                ", ".join(sorted(splits.get(name, ["none"])))
            )
    return list(zip(names, clips))


def _splits_by_name(lists: Any) -> Dict[str, Set[str]]:
    found: Dict[str, Set[str]] = {}
    for key, names in lists.items() if isinstance(lists, dict) else ():
        split = re.findall("train|val|test", key.lower()) if isinstance(key, str) else []
        for name in names if len(split) == 1 and isinstance(names, list) else ():
            if isinstance(name, (str, int)):
                found.setdefault(str(name), set()).add(split[0])
    return found


def _from_annotation(entry: Dict[str, Any], hints: Hints) -> Clip:
    points, scores, label = (unwrapped(entry.get(key)) for key in ("keypoint", "keypoint_score", "label"))
    if not isinstance(points, np.ndarray) or as_numbers(points).ndim != 4 or points.shape[3] not in (2, 3):
        raise ValueError("its `keypoint` must be an array of [people, frames, joints, 2 or 3]")
    if scores is not None and not (isinstance(scores, np.ndarray) and as_numbers(scores).shape == points.shape[:3]):
        raise ValueError("its `keypoint_score` must be an array of [people, frames, joints]")
    require_length(points.shape[1])
    joints = joints_for(points.shape[2], hints)[1]
    scores = np.abs(points).sum(3) > 0 if scores is None else scores
    people = np.concatenate([points, scores[..., None]], 3).astype(np.float32)[:MOST_PEOPLE].swapaxes(0, 1)
    followed = people[:, 0] if people.shape[1] == 1 else follow_signer(list(np.nan_to_num(people)), joints)
    channels = [*"xyz"[: points.shape[3]], "confidence"]
    label = label.item() if isinstance(label, np.ndarray) and label.size == 1 else label
    known_label = isinstance(label, str) or (isinstance(label, int) and label >= 0)
    return clip_of(followed, joints, channels, "a pyskl or MMAction2 pickle", **{"label": label} if known_label else {})
