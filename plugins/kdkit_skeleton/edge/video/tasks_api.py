"""Holistic through MediaPipe's own library, which sends usage metrics to Google and has no setting to stop that."""

import itertools
from typing import List, Optional

import numpy as np

from .holistic import Holistic, hand, smoothing
from .model_file import ModelError, model_file
from .pictures import shrunk


class HolisticWithMetrics:
    name, joints, channels = Holistic.name, Holistic.joints, Holistic.channels

    @staticmethod
    def model_files() -> List[str]:
        try:
            import mediapipe.tasks.python.vision.holistic_landmarker  # noqa: F401
        except ImportError as error:
            raise ImportError(
                "this estimator needs MediaPipe ({}): pip install 'mediapipe>=1.5.0', or kdkit's `mediapipe` "
                "extra".format(error)
            ) from None
        return [model_file()]

    def __init__(self) -> None:
        (path,) = self.model_files()
        import mediapipe

        vision, model = mediapipe.tasks.vision, mediapipe.tasks.BaseOptions(model_asset_path=path)
        options = vision.HolisticLandmarkerOptions(model, vision.RunningMode.VIDEO)
        try:
            self._landmarker = vision.HolisticLandmarker.create_from_options(options)
        except (OSError, RuntimeError, ValueError) as error:  # OSError is for a missing libEGL or libGLESv2
            raise ModelError("MediaPipe cannot start with {}: {}".format(path, error)) from None
        self.name = "{} {}".format(self.name, mediapipe.__version__)
        self._mediapipe, self._numbers = mediapipe, itertools.count()

    def __call__(self, picture: np.ndarray) -> Optional[np.ndarray]:
        image = self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, np.ascontiguousarray(shrunk(picture)))
        found = self._landmarker.detect_for_video(image, 1000 * next(self._numbers) // smoothing.RATE)
        if not found.pose_landmarks:
            return None
        # It places even the joints that it cannot see, and a confidence of 0 would mean missing.
        points = [(p.x, p.y, p.z, max(p.visibility, 1e-6)) for p in found.pose_landmarks]
        for joints in (found.left_hand_landmarks, found.right_hand_landmarks):
            points += [(p.x, p.y, p.z, 1.0) for p in joints] if joints else [(np.nan,) * 4] * hand.JOINTS
        return np.array(points, np.float32)

    def close(self) -> None:
        self._landmarker.close()
