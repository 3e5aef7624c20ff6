"""Cuts a person's box out of an image. A pixel's centre is at its whole coordinates, as in COCO."""

from typing import Any, Dict, List, Optional, Tuple

import numpy as np

MARGIN = 1.25
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)


def box_transforms(boxes: np.ndarray, size: Any) -> np.ndarray:
    """[boxes, 2, 3]: from the input's pixels to the image's, with each box grown to the input's shape, and a margin."""
    height, width = size
    scale = MARGIN * np.maximum(boxes[:, 2] / width, boxes[:, 3] / height)
    transforms = np.zeros((len(boxes), 2, 3))
    transforms[:, 0, 0] = transforms[:, 1, 1] = scale
    transforms[:, :, 2] = boxes[:, :2] + boxes[:, 2:] / 2 - scale[:, None] * np.array([width - 1, height - 1]) / 2
    return transforms


class Preparer:
    takes_images = True
    main_key = "image"

    def __init__(self, settings: Dict[str, Any]) -> None:
        self.size = settings["size"]

    def read(self, path: str) -> List[Tuple[str, Any]]:
        return [(path, np.load(path, allow_pickle=False))]

    def split(self, raw: Any) -> Optional[List[Any]]:
        """An image with `boxes` is one sample for each."""
        if not isinstance(raw, dict) or "boxes" not in raw:
            return None
        return [{"image": raw.get("image"), "box": box} for box in raw["boxes"]]

    def prepare(self, raw: Any) -> Tuple[np.ndarray, np.ndarray]:
        """`raw` is {"image": RGB pixels, "box": [left, top, width, height]}, or pixels alone for the whole image."""
        raw = raw if isinstance(raw, dict) else {"image": raw}
        for key in set(raw) - {"image", "box"}:
            raise ValueError("a sample has an `image`, and a `box` or `boxes`; not `{}`".format(key))
        image = np.asarray(raw.get("image"))
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
            raise ValueError(
                "an image is uint8 [height, width, 3], not {} of {}".format(list(image.shape), image.dtype)
            )
        box = np.asarray(raw.get("box", [0, 0, image.shape[1], image.shape[0]]), float)
        if box.shape != (4,) or not np.isfinite(box).all() or box[2:].min() <= 0:
            raise ValueError("a box is [left, top, width, height], of positive size, not {}".format(box.tolist()))
        transform = box_transforms(box[None], self.size)[0]
        rows, columns = (
            _taps(transform[axis, axis] * np.arange(count) + transform[axis, 2], length)
            for axis, count, length in zip((1, 0), self.size, image.shape)
        )
        first, last = columns[0][0].min(), columns[1][0].max()
        strip = sum(image[index, first : last + 1] * weight[:, None, None] for index, weight in rows)
        crop = sum(strip[:, index - first] * weight[:, None] for index, weight in columns)  # type: ignore[index]
        return ((crop / 255 - MEAN) / STD).transpose(2, 0, 1), transform


def _taps(positions: np.ndarray, length: int) -> List[Tuple[np.ndarray, np.ndarray]]:
    """The two pixels around each position, with their weights; beyond the image it is black."""
    below = np.floor(positions)
    taps = [(below, 1 - (positions - below)), (below + 1, positions - below)]
    return [(i.clip(0, length - 1).astype(int), (w * (i >= 0) * (i < length)).astype(np.float32)) for i, w in taps]
