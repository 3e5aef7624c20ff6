"""Measures whether points, read in some order, make a body. Only x and y are used."""

from typing import Dict, Sequence

import numpy as np

from . import joints as known
from .missing import is_at_zero, is_missing

FRAMES_JUDGED = 24
# In units of the upper body's size: the diagonal of the box about its nose, shoulders, elbows and wrists.
FURTHEST_WRIST = 0.2  # a hand's wrist from its arm's
LARGEST_HAND = 0.75
LARGEST_FACE = 1.25
FURTHEST_NOSE = 2.0  # from the face's centre, in the face's own median radius

NO_HAND_ON_AN_ARM = 1.0  # so that any order which puts one there is clearly better
NO_BODY = float("inf")
_UPPER_BODY = known.SIGN27[:7]


def fullest_frames(array: np.ndarray) -> np.ndarray:
    """Hands are often lost, so these are the frames with the most to go by."""
    rows = array.reshape(len(array), -1)
    filled = (np.isfinite(rows) & (rows != 0) & (rows != -1)).sum(1)
    best = np.flatnonzero(filled >= np.sort(filled)[-min(FRAMES_JUDGED, len(filled))])
    return array[best[:: max(1, len(best) // FRAMES_JUDGED)]].astype(np.float64)


def misfit(parts: Dict[str, np.ndarray], order: Sequence[str]) -> float:
    """How far the hands are from their arms, or `NO_BODY`. Each part is [frames, its joints, channels]."""
    name = next(part for part in order if not part.startswith("face") and not part.endswith("_hand"))
    body = _positions(parts[name][:, [known.PARTS[name].index(joint) for joint in _UPPER_BODY]])
    size = np.where(np.isfinite(body[:, 1:3]).all(1), _extent(body), np.nan)
    with np.errstate(all="ignore"):
        if not _median(size) > 0:
            return NO_BODY
        for face in (_positions(parts[part]) for part in order if part.startswith("face")):
            furthest = np.fmax.reduce(np.abs(face - body[:, :1]), axis=1)
            centre = _middle(face.real) + 1j * _middle(face.imag)
            off_centre = np.abs(centre - body[:, 0]) / _middle(np.abs(face - centre[:, None]))
            if _median(furthest / size) > LARGEST_FACE or _median(off_centre) > FURTHEST_NOSE:
                return NO_BODY
        gaps = []
        for side, arm_wrist in (("left_hand", body[:, 5]), ("right_hand", body[:, 6])):
            hand = _positions(parts[side])
            if np.isnan(hand).all() or _is_relative(parts[side]):
                continue
            gaps.append(_median(np.abs(hand[:, 0] - arm_wrist) / size))
            if not gaps[-1] <= FURTHEST_WRIST or _median(_extent(hand) / size) > LARGEST_HAND:
                return NO_BODY
    if gaps:
        return max(gaps)
    # Hands that are absent, or measured from their own wrists, show where they are in a row but not their sides.
    return NO_HAND_ON_AN_ARM if order.index("left_hand") < order.index("right_hand") else NO_BODY


def is_rooted_at_the_hips(points: np.ndarray) -> bool:
    """Of 17 joints. Human3.6M starts between the hips and goes down a leg, where COCO has a nose and two eyes."""
    joint = _positions(fullest_frames(points)).T
    with np.errstate(all="ignore"):
        across = np.abs(joint[1] - joint[4])
        off_centre, thigh = np.abs(joint[0] - (joint[1] + joint[4]) / 2), np.abs(joint[1] - joint[2])
        return bool(_median(off_centre / thigh) < 0.1 and _median(thigh / across) > 0.8)


def repeats_every(rows: np.ndarray, step: int) -> bool:
    """Whether flat rows could have `step` values for each point: an x is then nearer the next x than any y or z."""
    values = fullest_frames(rows)
    values[(values == 0) | (values == -1) | ~np.isfinite(values)] = np.nan

    def change(lag: int) -> float:
        changes = np.abs(values[:, lag:] - values[:, :-lag])
        return float(changes[np.isfinite(changes)].mean()) if np.isfinite(changes).any() else np.nan

    # A body alternates between left and right, so every other point is somewhat more alike anyway.
    margins = {1: 0.78, 3: 0.6, 4: 0.3} if step == 2 else {1: 0.78, 2: 0.6, 3: 0.6, 4: 0.6}
    return not any(change(lag) < margin * change(step) for lag, margin in margins.items())


def _positions(points: np.ndarray) -> np.ndarray:
    """[frames, joints] as complex numbers, with NaN for a missing point."""
    x, y = points[:, :, 0], points[:, :, 1]
    with np.errstate(all="ignore"):
        return np.where(is_missing(x, y), complex(np.nan, np.nan), x + 1j * y)


def _is_relative(hand: np.ndarray) -> bool:
    x, y = hand[:, :, 0], hand[:, :, 1]
    seen = ~is_missing(x, y)
    return bool(is_at_zero(x, y)[seen.any(1), 0].all() and seen[:, 1:].any(0).all())


def _extent(positions: np.ndarray) -> np.ndarray:
    sides = [np.fmax.reduce(axis, axis=1) - np.fmin.reduce(axis, axis=1) for axis in (positions.real, positions.imag)]
    return np.hypot(*sides)


def _middle(values: np.ndarray) -> np.ndarray:
    """Each frame's median, or NaN. A NaN sorts last."""
    return np.sort(values, 1)[np.arange(len(values)), np.isfinite(values).sum(1) // 2]


def _median(values: np.ndarray) -> float:
    """NaN with nothing to go by, which fails every comparison."""
    values = np.sort(values[np.isfinite(values)])
    return float(values[len(values) // 2]) if len(values) else np.nan
