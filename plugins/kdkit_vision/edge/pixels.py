"""Checks an image, and brings a large one down to the size at which training keeps it."""

from typing import Any

import numpy as np


def shrunk(raw: Any, keep: int) -> np.ndarray:
    """[3, width, height] of uint8, averaged over the largest whole blocks that leave `keep` pixels on each side."""
    image = np.asarray(raw.convert("RGB") if hasattr(raw, "convert") else raw)
    image = image[:, :, None] if image.ndim == 2 else image
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (1, 3, 4) or not image.size:
        raise ValueError("an image is [height, width, 3] of uint8, not {} of {}".format(list(image.shape), image.dtype))
    image = image[:, :, :3]
    block = min(image.shape[:2]) // keep
    if block > 1:
        height, width = (side // block for side in image.shape[:2])
        rows = image[: height * block, : width * block].reshape(height, block, width * block, -1).sum(1, np.uint32)
        sums = sum(rows[:, offset::block] for offset in range(block))
        image = ((sums + block**2 // 2) // block**2).astype(np.uint8)
    return np.broadcast_to(image.T, (3, image.shape[1], image.shape[0]))
