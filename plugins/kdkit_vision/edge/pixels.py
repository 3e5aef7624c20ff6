"""Brings a large image down to the size at which training keeps it."""

import numpy as np


def shrunk(image: np.ndarray, keep: int) -> np.ndarray:
    """[3, width, height] from RGB bytes, averaged over the largest whole blocks that leave `keep` pixels a side."""
    block = min(image.shape[:2]) // keep
    if block > 1:
        height, width = (side // block for side in image.shape[:2])
        rows = image[: height * block, : width * block].reshape(height, block, width * block, -1).sum(1, np.uint32)
        sums = sum(rows[:, offset::block] for offset in range(block))
        image = ((sums + block**2 // 2) // block**2).astype(np.uint8)
    return image.T
