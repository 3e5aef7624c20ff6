"""Chooses one range of pixel values, and one background for transparent pixels, for a whole set of images."""

import math

import numpy as np

BLACK, WHITE = 0, 255
# A usual range is kept only if the images span this share of it. Less would leave too few of 256 levels.
LEAST_SPAN = 1 / 16


def pixel_statistics(pixels: np.ndarray) -> list[float]:
    """Its extreme values unless it is uint8, whether it is float, and its brightness if it is partly transparent."""
    low = high = ink = math.nan
    if pixels.dtype != np.uint8:
        finite = pixels[np.isfinite(pixels)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (low, high)
    elif pixels.ndim == 3 and pixels.shape[2] in (2, 4) and (alpha := pixels[:, :, -1]).min() < WHITE and alpha.any():
        ink = float(np.average(pixels[:, :, :-1].mean(2), weights=alpha))
    return [low, high, pixels.dtype.kind == "f", ink]


def fitting_range(statistics: np.ndarray, integers_use_16_bits: bool) -> list[float] | None:
    """From every image's statistics. None if all are uint8."""
    if not len(deep := statistics[~np.isnan(statistics[:, 0])]):
        return None
    low, high, are_floats = float(deep[:, 0].min()), float(deep[:, 1].max()), deep[:, 2].any()
    if integers_use_16_bits and not are_floats:
        return [0, 65535]
    white = 1 if are_floats and high <= 1 else max(WHITE, 2 ** math.ceil(math.log2(max(high, 0) + 1)) - 1)
    is_whole = white == WHITE and not are_floats  # 8 bits in a wider type, which lose nothing
    return [0, white] if (low >= 0 and (is_whole or high - low >= LEAST_SPAN * white)) or low == high else [low, high]


def fitting_background(statistics: np.ndarray) -> int:
    """White, unless what is drawn on the transparent ground is nearly white itself."""
    inks = statistics[~np.isnan(statistics[:, 3]), 3]
    return BLACK if len(inks) and np.median(inks) > 0.75 * WHITE else WHITE
