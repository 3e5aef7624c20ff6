"""Reads a clip between its frames."""

from typing import Any, Tuple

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
