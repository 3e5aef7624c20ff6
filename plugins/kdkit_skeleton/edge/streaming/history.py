"""The last few seconds of frames."""

import bisect
from typing import List, NamedTuple

import numpy as np

MOST_FRAMES = 4096  # whatever rate the frames claim to have


class Stretch(NamedTuple):
    seconds: np.ndarray
    points: np.ndarray
    confidence: np.ndarray


class History:
    def __init__(self, seconds_kept: float) -> None:
        self._seconds_kept = seconds_kept
        self._seconds: List[float] = []
        self._points: List[np.ndarray] = []
        self._confidence: List[np.ndarray] = []

    def add(self, seconds: float, points: np.ndarray, confidence: np.ndarray) -> None:
        old = max(bisect.bisect(self._seconds, seconds - self._seconds_kept), len(self._seconds) - MOST_FRAMES)
        del self._seconds[:old], self._points[:old], self._confidence[:old]
        self._seconds.append(seconds)
        self._points.append(points)
        self._confidence.append(confidence)

    def between(self, start: float, end: float) -> Stretch:
        """With the frame on either side, so that it is never empty."""
        chosen = slice(max(0, bisect.bisect(self._seconds, start) - 1), bisect.bisect_left(self._seconds, end) + 1)
        return Stretch(*(np.array(values[chosen]) for values in (self._seconds, self._points, self._confidence)))
