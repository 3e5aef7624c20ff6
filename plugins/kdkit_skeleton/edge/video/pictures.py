"""Pictures from a video or a camera: upright, in RGB, with square pixels, each with its time in seconds."""

import os
import time
from typing import Any, Iterator, Tuple

import numpy as np

from .containers import is_cut_off

VIDEO_EXTENSIONS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".3gp")

SHORTER_SIDE = 480  # MediaPipe's networks look at less than this, so a larger picture only costs time

Picture = Tuple[float, np.ndarray]


def opencv() -> Any:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # its complaints are replaced by one message
    try:
        import cv2
    except ImportError as error:
        raise ValueError(
            "video needs OpenCV ({}): pip install opencv-python-headless, or kdkit's `video` extra".format(error)
        ) from None
    return cv2


def shrunk(picture: np.ndarray) -> np.ndarray:
    cv2, scale = opencv(), SHORTER_SIDE / min(picture.shape[:2])
    return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 1 else picture


def video_pictures(path: str, mirror: bool = False) -> Iterator[Picture]:
    cv2 = opencv()
    if is_cut_off(path):  # it also refuses a missing file, whose name OpenCV would take for a pattern or an address
        raise ValueError("it is cut short: the file is smaller than it says")
    capture = cv2.VideoCapture(os.path.abspath(path), cv2.CAP_FFMPEG)
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        rate = capture.get(cv2.CAP_PROP_FPS)
        stretch, gap, seconds = _pixel_stretch(capture), 1 / rate if rate > 0 else 0.04, None
        for picture in _pictures(capture, mirror):
            stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            seconds = stamp if seconds is None or stamp > seconds else seconds + gap  # some containers stamp nothing
            yield seconds, picture if stretch == 1 else cv2.resize(picture, None, fx=stretch, fy=1)
        if seconds is None:
            raise ValueError("it is damaged, or no video that OpenCV can decode")
    finally:
        capture.release()


def camera_pictures(number: int, mirror: bool = False) -> Iterator[Picture]:
    capture, started = opencv().VideoCapture(number), time.monotonic()
    try:
        if not capture.isOpened():
            raise ValueError("there is no such camera, or another program is using it")
        for picture in _pictures(capture, mirror):
            yield time.monotonic() - started, picture
        raise ValueError("the camera has stopped giving pictures")
    finally:
        capture.release()


def _pictures(capture: Any, mirror: bool) -> Iterator[np.ndarray]:
    cv2 = opencv()
    while True:
        found, picture = capture.read()
        if not found:
            return
        yield cv2.cvtColor(cv2.flip(picture, 1) if mirror else picture, cv2.COLOR_BGR2RGB)


def _pixel_stretch(capture: Any) -> float:
    """How much wider than high a pixel of the upright picture is."""
    cv2 = opencv()
    width, height = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
    if width <= 0 or height <= 0:
        return 1.0
    return float(height / width if capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 else width / height)
