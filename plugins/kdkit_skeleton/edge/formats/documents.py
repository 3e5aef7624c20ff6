"""Clips in JSON and in pickles: INCLUDE's, OpenPose's, MMPose's, OpenHands', pyskl's, and plain ones."""

from typing import Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from . import joints as known
from .arrays import Clip, as_numbers, attempt, clip_of, from_named, interpret, require_length
from .orders import Hints, Naming, in_bundle, name_joints
from .pickles import Array, unwrapped
from .protocols import assign_splits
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
    if isinstance(value, dict) and "instance_info" in value:
        return [(None, _from_mmpose(value["instance_info"], value.get("meta_info"), hints))]
    frames = value if isinstance(value, list) else [value]
    if frames and isinstance(frames[0], dict) and {"frame_id", "instances"} <= set(frames[0]):
        return [(None, _from_mmpose(frames, None, hints))]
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


def _from_mmpose(frames: Any, meta: Any, hints: Hints) -> Clip:
    """As its inferencer saves a video, or as its demos do, which add the joints' names in `meta`."""
    try:
        require_length(len(frames))
        frames = sorted(frames, key=lambda frame: frame["frame_id"])
        people = [[_mmpose_person(person) for person in frame["instances"][:MOST_PEOPLE]] for frame in frames]
    except (TypeError, KeyError, AttributeError):
        raise ValueError("each of MMPose's frames needs a `frame_id`, and `instances` with `keypoints`") from None
    shapes = {person.shape for frame in people for person in frame}
    if not shapes:
        raise ValueError("nobody is in any of its {} frames".format(len(frames)))
    if len(shapes) > 1:
        raise ValueError("its people have different numbers of joints or coordinates")
    count, channels = shapes.pop()
    names = meta.get("keypoint_id2name") if isinstance(meta, dict) else None
    # Its names for the hands' joints are not kdkit's, and those layouts are known by their size.
    if isinstance(names, dict) and set(names) == set(map(str, range(count))) and count not in (21, 133):
        naming = Naming("", [str(names[str(number)]) for number in range(count)], {})
    else:
        naming = name_joints(np.array([frame[0] for frame in people if frame]), hints)
    followed = follow_signer([np.array(frame).reshape(len(frame), count, channels) for frame in people], naming.joints)
    return clip_of(followed, naming.joints, [*"xyz"[: channels - 1], "confidence"], "MMPose's JSON", **naming.about)


def _mmpose_person(person: Any) -> np.ndarray:
    points = as_numbers(person["keypoints"])
    scores = as_numbers(person.get("keypoint_scores", np.ones(points.shape[:1])))
    if points.ndim != 2 or points.shape[1] not in (2, 3) or scores.shape != points.shape[:1]:
        raise ValueError("MMPose's `keypoints` are [joints, 2 or 3], with one of `keypoint_scores` for each")
    joined = np.concatenate([points, scores[:, None]], 1)
    return np.where(np.isfinite(joined).all(1)[:, None], joined, 0)


def from_pickle(value: Any, hints: Hints) -> Found:
    """One bare array, a dict with `keypoints` such as OpenHands', or pyskl's annotations."""
    if isinstance(value, Array):
        return [(None, interpret(value.value, hints))]
    if isinstance(value, dict) and "keypoints" in value:
        clip = from_named({key: unwrapped(part) for key, part in value.items() if isinstance(key, str)}, hints)
        return [(None, dict(clip, format=clip["format"].replace("an array", "a pickle", 1)))]
    return _from_pyskl(value, hints)


def _from_pyskl(value: Any, hints: Hints) -> Found:
    """One annotation, a list of them, or MMAction2's {split, annotations}."""
    if isinstance(value, dict) and ("keypoint" in value or "frame_dir" in value):
        return [(None, _from_annotation(value, hints))]
    entries = value.get("annotations") if isinstance(value, dict) else value
    if not (isinstance(entries, list) and entries and all(isinstance(entry, dict) for entry in entries)):
        return None
    if not any("keypoint" in entry for entry in entries):
        raise ValueError("none of its {} annotations has a `keypoint` array".format(len(entries)))
    names = [entry.get("frame_dir", entry.get("filename")) for entry in entries]
    names = [str(name if isinstance(name, (str, int)) else row) for row, name in enumerate(names)]
    clips = [attempt(_from_annotation, entry, hints) for entry in entries]
    if isinstance(value, dict) and not in_bundle(hints):
        assign_splits(value.get("split"), names, clips, hints.get("protocol"))
    return list(zip(names, clips))


def _from_annotation(entry: Dict[str, Any], hints: Hints) -> Clip:
    points, scores, label = (unwrapped(entry.get(key)) for key in ("keypoint", "keypoint_score", "label"))
    if not isinstance(points, np.ndarray) or as_numbers(points).ndim != 4 or points.shape[3] not in (2, 3):
        raise ValueError("its `keypoint` must be an array of [people, frames, joints, 2 or 3]")
    if scores is not None and not (isinstance(scores, np.ndarray) and as_numbers(scores).shape == points.shape[:3]):
        raise ValueError("its `keypoint_score` must be an array of [people, frames, joints]")
    require_length(points.shape[1])
    if not len(points):
        raise ValueError("nobody is in any of its {} frames".format(points.shape[1]))
    _, joints, about = name_joints(points[0], hints)
    scores = np.abs(points).sum(3) > 0 if scores is None else scores
    people = np.concatenate([points, scores[..., None]], 3).astype(np.float32)[:MOST_PEOPLE].swapaxes(0, 1)
    followed = people[:, 0] if people.shape[1] == 1 else follow_signer(list(np.nan_to_num(people)), joints)
    channels = [*"xyz"[: points.shape[3]], "confidence"]
    label = label.item() if isinstance(label, np.ndarray) and label.size == 1 else label
    known_label = isinstance(label, str) or (isinstance(label, int) and label >= 0)
    about = dict(about, label=label) if known_label else about
    return clip_of(followed, joints, channels, "a pyskl or MMAction2 pickle", **about)
