"""Follows one hand, starting from where the body's joints put it."""

from typing import Optional

import numpy as np

from .networks import Networks
from .squares import Square, places

JOINTS = 21
PRESENT_FROM = 0.5
DEPTH_UNIT = 0.4
# The wrist, the thumb and each finger's first two joints: the outline that changes least as the fingers move.
STEADY_JOINTS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]


class Hand:
    def __init__(self, networks: Networks) -> None:
        self._framer, self._locator = networks.hand_frame, networks.hand
        self._last: Optional[np.ndarray] = None

    def follow(self, picture: np.ndarray, palm: np.ndarray) -> np.ndarray:
        """[joints, 4] in pixels, or NaN. `palm` is the body's wrist, little finger and index finger."""
        square = self._framed(picture, *places(palm))
        if self._last is not None:
            square = _steadier(square, self._last)
        values, presence = self._locator(picture, square)
        if presence.item() <= PRESENT_FROM:
            return self.lose()
        points = square.points(values.reshape(JOINTS, 3) / [1, 1, DEPTH_UNIT] / self._locator.pixels)
        self._last = places(points)
        return np.column_stack([points, np.ones(JOINTS)])

    def lose(self) -> np.ndarray:
        self._last = None
        return np.full((JOINTS, 4), np.nan)

    def _framed(self, picture: np.ndarray, wrist: complex, little: complex, index: complex) -> Square:
        """The body's joints give a rough square, and a small network finds the hand's own within it."""
        knuckle = (2 * index + little) / 3
        rough = Square(knuckle + 0.2 * (knuckle - wrist), 5.4 * (knuckle - wrist))
        found = self._framer(picture, rough)[0].reshape(2, 2) / self._framer.pixels
        centre, below = rough.place(places(found))
        return Square(centre + 0.2 * (centre - below), 2 * (centre - below))


def _steadier(fresh: Square, last: np.ndarray) -> Square:
    """The square around the last picture's joints, unless the hand has moved away from it."""
    kept = _around(last)
    stayed = (
        abs(np.angle(kept.up / fresh.up, deg=True)) <= 40
        and fresh.reach(kept.centre) <= 0.2
        and abs(kept.side / fresh.side - 1) <= 0.4
        and fresh.reach(last) < 0.45
    )
    return kept if stayed else fresh


def _around(joints: np.ndarray) -> Square:
    up = (joints[5] + 2 * joints[9] + joints[13]) / 4 - joints[0]
    up /= abs(up)
    upright = joints[STEADY_JOINTS] / up  # the real part now runs along the fingers
    low, high = (complex(extreme(upright.real), extreme(upright.imag)) for extreme in (np.min, np.max))
    length, breadth = (high - low).real, (high - low).imag
    return Square(((low + high) / 2 + 0.1 * length) * up, 2 * max(length, breadth) * up)
