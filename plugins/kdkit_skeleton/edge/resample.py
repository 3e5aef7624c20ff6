"""Reads a clip between its frames."""

from typing import Any, Optional, Tuple

import numpy as np


def neighbours(times: np.ndarray, last: Any) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For times from 0 to 1 in a clip whose last frame is `last`: the frames either side, and the way between."""
    positions = times * last
    before = positions.astype(int)
    return before, np.minimum(before + 1, last), (positions - before).astype(np.float32)[..., None, None]


def blend(before: Any, after: Any, fraction: Any) -> Any:
    """Interpolates [..., coordinates + seen], where a missing point is all zeros.

    A point that only one of the two frames has keeps that frame's position if it is the nearer, and is missing
    otherwise: it is never pulled towards the origin. Only operators are used, so training passes torch tensors.
    """
    mixed = before + (after - before) * fraction
    seen = mixed[..., -1:]
    return mixed / (seen + (seen < 0.5)) * (seen >= 0.5)


def sampled(clip: np.ndarray, times: np.ndarray) -> np.ndarray:
    """A normalised clip at times from 0 to 1."""
    before, after, fraction = neighbours(times, len(clip) - 1)
    return blend(clip.take(before, 0), clip.take(after, 0), fraction)


def places_of(wanted: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Where these moments fall, from 0 to 1, among frames that were taken at uneven `seconds`."""
    return np.interp(wanted, seconds, np.arange(len(seconds))) / max(1, len(seconds) - 1)


def evenly_timed(points: np.ndarray, seconds: np.ndarray) -> Tuple[np.ndarray, Optional[float]]:
    """Raw frames, with NaN for a missing point, at one steady rate; and that rate."""
    if len(points) < 2:
        return points, None
    length = seconds[-1] - seconds[0]
    # The usual gap, unless one long stall would multiply the frames.
    steps = int(np.clip(round(length / np.median(np.diff(seconds))), len(points) - 1, 4 * len(points)))
    places = places_of(np.linspace(seconds[0], seconds[-1], steps + 1), seconds)
    before, after, fraction = neighbours(places, len(points) - 1)
    between = points[before] + (points[after] - points[before]) * fraction
    nearer = np.where(fraction < 0.5, points[before], points[after])
    return np.where(np.isnan(between), nearer, between), float(steps / length)
