"""Makes a clip's points independent of the camera, and resamples them to a fixed length."""

from typing import Any, Dict, List, Tuple

import numpy as np

from .formats import read_clips
from .hands import swapped_frames
from .resample import blend, neighbours
from .selector import Selector

# Without reference joints the unit is this many mean bone lengths, which is about the width of the shoulders.
BONES_PER_UNIT = 5.0
MOST_FRAMES = 4096


class Preparer:
    main_key = "keypoints"

    def __init__(self, settings: Dict[str, Any]) -> None:
        self.times = np.linspace(0, 1, settings["frames"])
        self.hints = settings["hints"]
        self.selector = Selector(settings)
        self.parents, self.children = np.array(settings["bones"]).T
        self.reference = settings["reference"]
        self.hands = np.array(settings["hand_joints"], int)
        self.loose_hands = settings["loose_hands"]
        self.mirrored_order = np.array(settings["mirrored_order"])

    def read(self, path: str) -> List[Tuple[str, Any]]:
        return read_clips(path, self.hints)

    def prepare(self, raw: Any) -> Tuple[np.ndarray, None]:
        """[coordinates + 1, frames, joints, 1] from an array or a dict; see `normalise`.

        A dict's `resample_to` asks for another length than the model was trained on.
        """
        length = raw.get("resample_to") if isinstance(raw, dict) else None
        if length is not None and np.asarray(length).tolist() not in range(1, MOST_FRAMES + 1):
            raise ValueError("`resample_to` is a number of frames, up to {}, not {!r}".format(MOST_FRAMES, length))
        times = self.times if length is None else np.linspace(0, 1, int(length))
        clip = self.normalise(raw)
        before, after, fraction = neighbours(times, len(clip) - 1)
        return blend(clip.take(before, 0), clip.take(after, 0), fraction).transpose(2, 0, 1)[..., None], None

    def normalise(self, raw: Any) -> np.ndarray:
        """[frames, joints, coordinates + seen] in float32, centred and scaled, with zeros where a point is missing.

        `raw` is [frames, joints, channels], or a dict with that as `keypoints`, and optionally `joints` and
        `channels` (names) and `aspect` (width over height, where x and y are fractions of each).
        """
        return self.measure(raw)[0]

    def measure(self, raw: Any) -> Tuple[np.ndarray, np.ndarray, float]:
        """The normalised clip, and what that loses: each point's confidence, and its unit in the raw clip's."""
        points, confidence = self.selector.select(raw if isinstance(raw, dict) else {"keypoints": raw})
        seen = confidence > 0
        active = np.flatnonzero(seen.take(self.hands, 1).any(1) if len(self.hands) else seen.any(1))
        if len(active):
            points, seen, confidence = (array[active[0] : active[-1] + 1] for array in (points, seen, confidence))
        centre, unit = self._frame_of_reference(points, seen)
        clip = np.empty((*seen.shape, points.shape[2] + 1), np.float32)
        for axis in range(points.shape[2]):
            clip[:, :, axis] = (points[:, :, axis] - centre[axis]) * (seen / unit)
        clip[:, :, -1] = seen
        if self.loose_hands:
            roots = clip.take(self.loose_hands, 1)
            swapped = swapped_frames(roots[:, :, :-1] * BONES_PER_UNIT, roots[:, :, -1] > 0)
            if swapped.any():
                clip[swapped] = clip[swapped].take(self.mirrored_order, 1)
                confidence[swapped] = confidence[swapped].take(self.mirrored_order, 1)
        return clip, confidence, unit

    def _frame_of_reference(self, points: np.ndarray, seen: np.ndarray) -> Tuple[np.ndarray, float]:
        """One origin and unit for the whole clip, so that movement within it is kept."""
        if self.reference:
            first, second = self.reference
            both = seen[:, first] & seen[:, second]
            one, other = points[both, first], points[both, second]
            unit = _mean_length(one - other)
            if unit:
                return (one + other).sum(0) / (2 * len(one)), unit
        whole = seen.take(self.parents, 1) & seen.take(self.children, 1)
        unit = BONES_PER_UNIT * _mean_length((points.take(self.parents, 1) - points.take(self.children, 1))[whole])
        centre = np.einsum("tjc->c", points) / np.count_nonzero(seen)
        # With no whole bone, the spread of the points is all there is to go by.
        return centre, unit or _mean_length(points[seen] - centre) or 1.0


def _mean_length(vectors: np.ndarray) -> float:
    """In the image plane: estimated depth is too noisy to measure by."""
    return float(np.hypot(vectors[:, 0], vectors[:, 1]).sum()) / max(1, len(vectors))
