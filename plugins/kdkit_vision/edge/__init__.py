"""Prepares an image on the device. Training resamples with the same weights."""

from typing import Any, Dict, List, Tuple

import numpy as np

from .pixels import shrunk
from .resample import tent_weights


class Preparer:
    takes_images = True

    def __init__(self, settings: Dict[str, Any]) -> None:
        self.size, self.keep, self.centre = settings["size"], settings["keep"], settings["centre_crop"]
        self.mean, self.std = (np.array(settings[key], np.float32)[:, None, None] for key in ("mean", "std"))
        self._steps = (np.arange(self.size, dtype=np.float32) + 0.5) / self.size

    def read(self, path: str) -> List[Tuple[str, Any]]:
        """An .npy array. The `Predictor` decodes image files itself."""
        return [(path, np.load(path, allow_pickle=False))]

    def prepare(self, raw: Any) -> Tuple[np.ndarray, None]:
        """[3, size, size] from RGB pixels: [height, width, 3] of uint8, as the `Predictor` makes any image."""
        image = shrunk(raw, self.keep).transpose(0, 2, 1).astype(np.float32, order="C")
        side = self.centre * min(image.shape[1:])
        rows, columns = (self._weights(length, side) for length in image.shape[1:])
        resized = np.matmul(rows, image.reshape(-1, image.shape[2]).dot(columns.T).reshape(3, -1, self.size))
        return ((resized / 255 - self.mean) / self.std).astype(np.float32), None

    def _weights(self, length: int, side: float) -> np.ndarray:
        centres = (length - side) / 2 + side * self._steps
        return tent_weights(centres[:, None], np.arange(length, dtype=np.float32) + 0.5, max(1.0, side / self.size))
