"""Which points are missing, and which lie at (0, 0) because the others are measured from them."""

from typing import Any, Dict, List, Sequence

import numpy as np

_USUAL_ORIGINS = ("left_hand_wrist", "right_hand_wrist", "nose", "neck", "mid_hip")
LEAST_NEGATIVE_SHARE = 0.05  # of x or y; a frame's own coordinates are negative only beyond its edge


def is_missing(x: np.ndarray, y: np.ndarray, confidence: Any = 1.0) -> np.ndarray:
    """Estimators mark a missing point with NaN, with no confidence, or with x and y both 0 or both -1."""
    with np.errstate(all="ignore"):
        return ~np.isfinite(x + y) | ((x == y) & ((x == 0) | (x == -1))) | (confidence <= 0)


def is_at_zero(x: np.ndarray, y: np.ndarray, confidence: Any = 1.0) -> np.ndarray:
    """Missing by no other mark than (0, 0)."""
    with np.errstate(all="ignore"):
        return (x == 0) & (y == 0) & np.logical_not(confidence <= 0)


def part_of(joint: str) -> str:
    """Each hand may have an origin of its own. The face is dropped from packed clips, so it has no say."""
    part = next((part for part in ("left_hand", "right_hand") if joint.lower().startswith(part + "_")), "body")
    return "" if joint.lower().startswith(("face_", "unused_", "pose_world_")) else part


def parts_of(joints: Sequence[str]) -> Dict[str, List[int]]:
    parts: Dict[str, List[int]] = {}
    for number, joint in enumerate(joints):
        parts.setdefault(part_of(joint), []).append(number)
    parts.pop("", None)
    return parts


def possible_origins(joints: Sequence[str], seen: np.ndarray, at_zero: np.ndarray) -> Dict[int, List[int]]:
    """Joints that are nowhere but at (0, 0) while their part is seen, each with that part's joints."""
    found: Dict[int, List[int]] = {}
    fixed = at_zero.any(0) & ~seen.any(0)
    for part in parts_of(joints).values() if fixed.any() else ():
        present = seen[:, part].any(1)
        own = [joint for joint in part if fixed[joint] and at_zero[present, joint].any()]
        # Of several, the rest are joints that the estimator never gives.
        for joint in own if len(own) == 1 else [j for j in own if joints[j].lower() in _USUAL_ORIGINS][:1]:
            found[joint] = part
    return found


def origins_in(joints: Sequence[str], x: np.ndarray, y: np.ndarray, confidence: Any = 1.0) -> List[str]:
    """The joints from which their parts are measured: those parts lie about (0, 0), and not somewhere in a frame."""
    seen, origins = ~is_missing(x, y, confidence), []
    for joint, part in possible_origins(joints, seen, is_at_zero(x, y, confidence)).items():
        points = np.stack([x[:, part][seen[:, part]], y[:, part][seen[:, part]]], 1)
        reach = np.hypot(*points.T)
        # A hand that only ever points down and to the right has no negative value, but its thumb starts at the wrist.
        touches = part_of(joints[joint]) != "body" and np.percentile(reach, 5) < 0.4 * np.percentile(reach, 95)
        if touches or (points < 0).mean(0).max() > LEAST_NEGATIVE_SHARE:
            origins.append(joints[joint])
    return origins


def seen_points(joints: Sequence[str], origins: Sequence[str], x: np.ndarray, y: np.ndarray, confidence: Any) -> Any:
    """[frames, joints]. Each frame is judged alone, as a stream must: an origin is seen where its part is."""
    seen = ~is_missing(x, y, confidence)
    if origins:
        names, parts, at_zero = [name.lower() for name in joints], parts_of(joints), is_at_zero(x, y, confidence)
        for origin in (name.lower() for name in origins if name.lower() in names):
            seen[:, names.index(origin)] |= at_zero[:, names.index(origin)] & seen[:, parts[part_of(origin)]].any(1)
    return seen
