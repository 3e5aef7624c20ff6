"""Finds out what a transformers image processor does by running it, since each class reads its settings differently."""

from typing import Any

import numpy as np
from PIL import Image

_SIDE = 512


def measured_preprocessing(processor: Any) -> dict[str, Any]:
    """The arguments of `LibraryModel.expect`."""

    def processed(pixels: Any, width: int = _SIDE) -> np.ndarray:
        image = Image.fromarray(np.broadcast_to(pixels, (_SIDE, width, 3)).astype(np.uint8))
        return np.asarray(processor(images=image, return_tensors="pt")["pixel_values"][0].double())

    black, white, red = (processed(colour) for colour in ([0, 0, 0], [255, 255, 255], [255, 0, 0]))
    _, rows, columns = black.shape
    offset, gain, redness = (values[:, rows // 2, columns // 2] for values in (black, white - black, red - black))

    def share_seen(width: int) -> float:
        """Of the image's width, from the slope of a ramp across it."""
        ramp = processed(np.linspace(0, 255, width).round()[:, None], width)[0, rows // 2] / gain[0]
        return min(1.0, round(float(np.polyfit(np.arange(columns) / columns, ramp, 1)[0]), 2))

    of_square, of_wide = share_seen(_SIDE), share_seen(_SIDE * 3 // 2)
    return {
        "sides": (rows, columns),
        "mean": (-offset / gain).round(5).tolist(),
        "std": (1 / gain).round(5).tolist(),
        "bgr": bool(redness.argmax() == 2),
        "centre_crop": of_square if of_square < 1 else None,
        "crop_up_to": 1.0 if of_wide > 0.9 * of_square else None,
        "interpolation": "cubic" if getattr(processor, "resample", None) == Image.Resampling.BICUBIC else "linear",
    }
