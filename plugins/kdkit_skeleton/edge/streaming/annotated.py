"""A video of the skeleton and the glosses, over the source's pictures or on a dark ground."""

import collections
from typing import Any, Deque, Dict, Optional

import numpy as np

from ..video.pictures import opencv

FPS = 30
SIDE = 480  # of the dark ground
LONGEST_FREEZE = 10  # seconds of a gap in the frames that are written out
GLOSSES_SHOWN = 4
_COLOURS = {"left": (255, 160, 0), "right": (0, 120, 255)}  # blue, green, red
_WHITE = (255, 255, 255)


class AnnotatedVideo:
    EXTENSIONS = (".mp4",)

    def __init__(self, path: str, preparer: Any) -> None:
        self._cv2, self._path, self._preparer = opencv(), path, preparer
        self._writer: Any = None
        self._written = 0.0
        self._camera: Any = None
        self._glosses: Deque[str] = collections.deque(maxlen=GLOSSES_SHOWN)

    def add(self, event: Dict[str, Any]) -> None:
        self._glosses.append(event["label"])

    def show(self, seconds: float, points: np.ndarray, confidence: np.ndarray, picture: Optional[np.ndarray]) -> None:
        cv2 = self._cv2
        if picture is None:
            canvas, pixels = np.full((SIDE, SIDE, 3), 24, np.uint8), self._framed(points, confidence)
        else:
            canvas, pixels = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), points[:, :2] * picture.shape[0]
        corners, scale = [tuple(map(int, p)) for p in np.clip(pixels, -1e4, 1e4)], canvas.shape[0] / SIDE
        for parent, child in zip(self._preparer.parents, self._preparer.children):
            if confidence[parent] and confidence[child]:
                colour = _COLOURS.get(self._preparer.selector.joints[child].partition("_")[0], _WHITE)
                cv2.line(canvas, corners[parent], corners[child], colour, max(1, int(2 * scale)), cv2.LINE_AA)
        place = (int(12 * scale), int(32 * scale))
        for colour, thickness in (((0, 0, 0), 5), (_WHITE, 2)):
            font = (cv2.FONT_HERSHEY_SIMPLEX, 0.8 * scale, colour, max(1, int(thickness * scale)), cv2.LINE_AA)
            cv2.putText(canvas, " ".join(self._glosses), place, *font)
        self._write(canvas, seconds)

    def close(self) -> None:
        if self._writer:
            self._writer.release()

    def _framed(self, points: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        """Keypoints have no picture to fit, so the first frame with someone in it sets the view."""
        if self._camera is None and confidence.any():
            self._camera = self._preparer.frame_of_reference(points[None], confidence[None] > 0)
        centre, unit = self._camera or (np.zeros(2), 1.0)
        return ((points[:, :2] - centre[:2]) / unit / 4 + [0.5, 0.4]) * SIDE

    def _write(self, canvas: np.ndarray, seconds: float) -> None:
        """At a steady rate, whatever the source's."""
        if self._writer is None:
            self._size, self._written = canvas.shape[1::-1], seconds
            self._writer = self._cv2.VideoWriter(self._path, self._cv2.VideoWriter_fourcc(*"mp4v"), FPS, self._size)
            if not self._writer.isOpened():
                raise OSError("{} cannot be written".format(self._path))
        self._written = max(self._written, seconds - LONGEST_FREEZE)
        while self._written <= seconds + 0.5 / FPS:
            self._writer.write(self._cv2.resize(canvas, self._size))
            self._written += 1 / FPS
