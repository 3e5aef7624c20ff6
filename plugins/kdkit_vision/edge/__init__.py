"""Prepares an image on the device. Training resamples with the same weights."""

from typing import Any, Dict, List, Tuple

import numpy as np

from .pixels import shrunk
from .resample import plain_region, resampling_weights, sides_of


class Preparer:
    takes_images = True

    def __init__(self, settings: Dict[str, Any]) -> None:
        self.settings = settings
        self.mean, self.std = (np.array(settings[key], np.float32)[:, None, None] for key in ("mean", "std"))

    def read(self, path: str) -> List[Tuple[str, Any]]:
        """An .npy array. The `Predictor` decodes image files itself."""
        return [(path, np.load(path, allow_pickle=False))]

    def prepare(self, raw: Any) -> Tuple[np.ndarray, None]:
        """[3, height, width] from RGB pixels: [height, width, 3] of uint8, as the `Predictor` makes any image."""
        settings = self.settings
        image = shrunk(raw, settings["keep"]).transpose(0, 2, 1).astype(np.float32, order="C")
        region = plain_region(image.shape[1], image.shape[2], settings)
        rows, columns = map(self._weights, image.shape[1:], region, sides_of(settings["size"]))
        resized = np.matmul(rows, image.reshape(-1, image.shape[2]).dot(columns.T).reshape(3, -1, len(columns)))
        resized = resized[::-1] if settings["bgr"] else resized
        return ((resized / 255 - self.mean) / self.std).astype(np.float32), None

    def _weights(self, length: int, side: float, outputs: int) -> np.ndarray:
        centres = (length - side) / 2 + side * (np.arange(outputs, dtype=np.float32) + 0.5) / outputs
        pixels, reach = np.arange(length, dtype=np.float32) + 0.5, max(1.0, side / outputs)
        return resampling_weights(centres[:, None], pixels, reach, self.settings["interpolation"])
