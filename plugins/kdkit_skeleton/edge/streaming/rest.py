"""Tells signing from rest, in normalised frames. Lengths are in shoulder widths, and y points down."""

from typing import Any, Dict

import numpy as np

LOWERED_BELOW = 1.15  # about the navel
STILL_WITHIN = 0.03  # a raised hand's joints' mean deviation; an estimator's own jitter is about 0.01


class Hands:
    def __init__(self, settings: Dict[str, Any]) -> None:
        hands = settings["hand_joints"] or list(range(len(settings["joints"])))
        # An estimator often loses a quick hand, and still follows the arm's wrist.
        arms = [parent for parent, child in settings["bones"] if child in hands and parent not in hands]
        self._joints = np.array(hands + arms)
        self._has_body = bool(settings["reference"] and settings["hand_joints"])

    def heights(self, clip: np.ndarray) -> np.ndarray:
        """For each frame, the y of the highest hand: infinite if none is seen, and 0 with no body to measure by."""
        joints = clip.take(self._joints, 1)
        return np.where(joints[:, :, -1] > 0, joints[:, :, 1] * self._has_body, np.inf).min(1)

    def raised(self, clip: np.ndarray) -> np.ndarray:
        return self.heights(clip) < LOWERED_BELOW

    def are_still(self, clip: np.ndarray) -> bool:
        """Judged on the raised joints that move most, so that a resting hand does not hide the other's movement."""
        joints = clip.take(self._joints, 1)
        seen = joints[:, :, -1]
        counts = np.maximum(seen.sum(0), 1)[:, None]
        means = joints[:, :, :2].sum(0) / counts
        deviations = np.sqrt((((joints[:, :, :2] - means) ** 2).sum(2) * seen).sum(0) / counts[:, 0])
        deviations = deviations * (means[:, 1] * self._has_body < LOWERED_BELOW)
        return bool(np.sort(deviations)[-max(1, len(deviations) // 3) :].mean() < STILL_WITHIN)
