"""Finds a person, and then follows them: each picture's joints say where to look in the next."""

from typing import Optional

import numpy as np

from .networks import Networks, sigmoid
from .smoothing import Smoother
from .squares import Square, places

JOINTS = 33  # after them come the middle of the hips and a point above the head, which frame the person
PRESENT_FROM = 0.5
SAME_PERSON_FROM = 0.3  # intersection over union
ANCHORS_BY_STRIDE = ((8, 2), (16, 2), (32, 6))
HEAT_RADIUS = 3
NEW_VISIBILITY_SHARE = 0.1


class Body:
    def __init__(self, networks: Networks) -> None:
        self._detector, self._locator = networks.detector, networks.body
        self._anchors = _anchors(self._detector.pixels)
        self._forget()

    def _forget(self) -> None:
        self._square: Optional[Square] = None
        self._visibility: Optional[np.ndarray] = None
        self._smooth_joints, self._smooth_frame = Smoother(0.05, 80), Smoother(0.01, 10)

    def follow(self, picture: np.ndarray) -> Optional[np.ndarray]:
        """[joints, 4]: x, y and depth in pixels, and visibility."""
        square = self._square or self._detect(picture)
        if square is None:
            return None
        values, presence, heat = self._locator(picture, square)
        if presence.item() <= PRESENT_FROM:
            self._forget()
            return None
        values = values.reshape(-1, 5).astype(np.float64)
        points = square.points(_sharpened(values[:, :3] / self._locator.pixels, heat))
        frame = points[JOINTS : JOINTS + 2, :2]
        size = 2 * float(np.linalg.norm(frame[1] - frame[0]))
        self._square = _around(*places(self._smooth_frame(frame, size)))
        visibility = sigmoid(values[:JOINTS, 3])
        if self._visibility is not None:
            visibility = self._visibility + NEW_VISIBILITY_SHARE * (visibility - self._visibility)
        self._visibility = visibility
        # It places even the joints that it cannot see, and a confidence of 0 would mean missing.
        return np.column_stack([self._smooth_joints(points[:JOINTS], size), np.maximum(visibility, 1e-6)])

    def _detect(self, picture: np.ndarray) -> Optional[Square]:
        height, width = picture.shape[:2]
        whole = Square(complex(width, height) / 2, -1j * max(width, height))
        values, logits = self._detector(picture, whole, signed=True)
        scores = sigmoid(logits[:, 0])
        found = np.flatnonzero(scores >= PRESENT_FROM)
        if not len(found):
            return None
        # Each row has a face's centre and its size, and then the two points that frame its person.
        rows, anchors = values[found].reshape(len(found), -1, 2) / self._detector.pixels, self._anchors[found]
        same = _overlaps(anchors + rows[:, 0], rows[:, 1], int(logits[found].argmax())) > SAME_PERSON_FROM
        if not same.any():  # a face of no size
            return None
        frame = np.average((anchors[:, None] + rows[:, 2:4])[same], axis=0, weights=scores[found][same])
        return _around(*whole.place(places(frame)))


def _around(hips: complex, above_head: complex) -> Square:
    return Square(hips, 2.5 * (above_head - hips))


def _anchors(pixels: int) -> np.ndarray:
    """The place that each of the detector's rows is measured from."""
    grids = []
    for stride, each in ANCHORS_BY_STRIDE:
        centres = np.arange(stride / 2, pixels, stride) / pixels
        grids.append(np.dstack(np.meshgrid(centres, centres)).reshape(-1, 2).repeat(each, axis=0))
    return np.concatenate(grids)


def _overlaps(centres: np.ndarray, sizes: np.ndarray, chosen: int) -> np.ndarray:
    """Each box's intersection over union with the chosen one."""
    starts, ends, areas = centres - sizes / 2, centres + sizes / 2, sizes.prod(axis=1)
    common = (np.minimum(ends, ends[chosen]) - np.maximum(starts, starts[chosen])).clip(0).prod(axis=1)
    return common / np.maximum(areas + areas[chosen] - common, 1e-12)


def _sharpened(fractions: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Moves each joint to the centre of the heat around it, where its heat map is confident."""
    cells = len(heat)
    for joint, (column, row) in enumerate((fractions[:, :2] * cells).astype(int).tolist()):
        if 0 <= column < cells and 0 <= row < cells:
            left, top = max(column - HEAT_RADIUS, 0), max(row - HEAT_RADIUS, 0)
            near = sigmoid(heat[top : row + HEAT_RADIUS + 1, left : column + HEAT_RADIUS + 1, joint])
            if near.max() >= PRESENT_FROM:
                down, right = (np.indices(near.shape) * near).sum(axis=(1, 2)) / near.sum()
                fractions[joint, :2] = (left + right) / cells, (top + down) / cells
    return fractions
