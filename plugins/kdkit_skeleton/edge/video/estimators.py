"""Pose estimators.

One is a class with a `name`, `joints` and `channels`. An instance is called with each RGB picture of one video, in
order, and gives [joints, channels], with x and y as fractions of the picture and NaN for a missing point; or None.
"""

import functools
import importlib
import os
import runpy
import sys
from typing import Any, Optional

import numpy as np

from ..formats.joints import HANDS, POSE
from .pictures import opencv

SHORTER_SIDE = 480  # its networks look at less than this, so a larger picture only costs time


class Holistic:
    """MediaPipe's body and hands."""

    name = "mediapipe holistic"
    joints = tuple(POSE + HANDS)
    channels = ("x", "y", "z", "confidence")

    def __init__(self) -> None:
        try:
            import mediapipe
            from mediapipe.python.solutions.holistic import Holistic as Model
        except ImportError as error:
            raise ImportError(
                "finding keypoints in pictures needs MediaPipe 0.10.14 to 0.10.21 ({}): pip install "
                "'mediapipe>=0.10.14,<=0.10.21', or kdkit's `mediapipe` extra".format(error)
            ) from None
        self.name = "{} {}".format(self.name, mediapipe.__version__)
        self._model = Model(model_complexity=1)  # the one size that comes in the package

    def __call__(self, picture: np.ndarray) -> Optional[np.ndarray]:
        scale = SHORTER_SIDE / min(picture.shape[:2])
        if scale < 1:
            picture = opencv().resize(picture, None, fx=scale, fy=scale, interpolation=opencv().INTER_AREA)
        found = self._model.process(picture)
        if not found.pose_landmarks:
            return None
        # It places even the joints that it cannot see, and a confidence of 0 would mean missing.
        points = [(p.x, p.y, p.z, max(p.visibility, 1e-6)) for p in found.pose_landmarks.landmark]
        for hand in (found.left_hand_landmarks, found.right_hand_landmarks):
            points += [(p.x, p.y, p.z, 1.0) for p in hand.landmark] if hand else [(np.nan,) * 4] * (len(HANDS) // 2)
        return np.array(points, np.float32)

    def close(self) -> None:
        self._model.close()


def estimator_class(wanted: Any = None) -> Any:
    """From None for the default, a class, `file.py:Class` or `module:Class`."""
    found = _imported(wanted) if isinstance(wanted, str) else wanted or Holistic
    lacking = [name for name in ("name", "joints", "channels") if not hasattr(found, name)]
    if lacking or not isinstance(found, type):
        raise ImportError("an estimator is a class with `name`, `joints` and `channels`, and {} is not".format(wanted))
    return found


@functools.lru_cache(maxsize=None)
def _imported(target: str) -> Any:
    source, _, name = target.rpartition(":")
    if not source or (source.endswith(".py") and not os.path.isfile(source)):
        raise ImportError("an estimator is named as file.py:Class or module:Class, and there is no {}".format(target))
    sys.path.append(os.path.abspath(os.path.dirname(source)))  # for its neighbours or, for a module, the working folder
    return (runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))).get(name)
