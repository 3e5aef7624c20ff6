"""The 1€ filter (Casiez et al., CHI 2012), which smooths slow movement much and quick movement little."""

from typing import Any, Optional

import numpy as np

RATE = 30  # MediaPipe's Holistic took every video to have this rate, and existing packs are smoothed so


def _share(cutoff: Any) -> Any:
    """Of a new value, in a low-pass filter."""
    return 1 / (1 + RATE / (2 * np.pi * cutoff))


class Smoother:
    def __init__(self, lowest_cutoff: float, cutoff_per_speed: float) -> None:
        self._lowest_cutoff, self._cutoff_per_speed = lowest_cutoff, cutoff_per_speed
        self._last: Optional[np.ndarray] = None

    def __call__(self, values: np.ndarray, size: float) -> np.ndarray:
        """Speed is measured in the subject's `size`."""
        if self._last is None:
            self._last, self._smooth, self._speed = values, values, np.zeros_like(values)
        self._speed = self._speed + _share(1) * ((values - self._last) * RATE / size - self._speed)
        cutoff = self._lowest_cutoff + self._cutoff_per_speed * np.abs(self._speed)
        self._last, self._smooth = values, self._smooth + _share(cutoff) * (values - self._smooth)
        return self._smooth
