"""Selects a layout's joints, makes them independent of the camera, and resamples them to a fixed length."""

from typing import Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from .files import read_clips
from .hands import swapped_frames
from .resample import blend, neighbours

AXES = ("x", "y", "z")
# Without reference joints the unit is this many mean bone lengths, which is about the width of the shoulders.
BONES_PER_UNIT = 5.0
# An estimator may place a joint outside the frame, but not this far; pixel coordinates always go beyond it.
LARGEST_FRACTION = 4.0


class Preparer:
    def __init__(self, settings: Dict[str, Any]) -> None:
        self.times = np.linspace(0, 1, settings["frames"])
        self.joints = settings["joints"]
        self.axes = list(AXES[: settings["dimensions"]])
        self.source = settings["source"]
        self.parents, self.children = np.array(settings["bones"]).T
        self.reference = settings["reference"]
        self.hands = np.array(settings["hand_joints"], int)
        self.loose_hands = settings["loose_hands"]
        self.mirrored_order = np.array(settings["mirrored_order"])
        self._columns: Dict[Tuple[Any, ...], Tuple[np.ndarray, Optional[int]]] = {}

    def read(self, path: str) -> List[Tuple[str, Any]]:
        return read_clips(path)

    def prepare(self, raw: Any) -> Tuple[np.ndarray, None]:
        """[coordinates + 1, frames, joints, 1] from an array or a dict; see `normalise`.

        A dict's `frames` asks for another length than the model was trained on.
        """
        times = np.linspace(0, 1, raw["frames"]) if isinstance(raw, dict) and "frames" in raw else self.times
        clip = self.normalise(raw)
        before, after, fraction = neighbours(times, len(clip) - 1)
        return blend(clip.take(before, 0), clip.take(after, 0), fraction).transpose(2, 0, 1)[..., None], None

    def normalise(self, raw: Any) -> np.ndarray:
        """[frames, joints, coordinates + seen] in float32, centred and scaled, with zeros where a point is missing.

        `raw` is [frames, joints, channels], or a dict with that as `keypoints`, and optionally `joints` and
        `channels` (names) and `aspect` (width over height, where x and y are fractions of each).
        """
        points, seen = self._select(raw if isinstance(raw, dict) else {"keypoints": raw})
        if not seen.any():
            raise ValueError("none of the layout's joints is seen in any frame")
        active = np.flatnonzero(seen.take(self.hands, 1).any(1) if len(self.hands) else seen.any(1))
        if len(active):
            points, seen = points[active[0] : active[-1] + 1], seen[active[0] : active[-1] + 1]
        centre, unit = self._frame_of_reference(points, seen)
        clip = np.empty((*seen.shape, len(self.axes) + 1), np.float32)
        for axis in range(len(self.axes)):
            clip[:, :, axis] = (points[:, :, axis] - centre[axis]) * (seen / unit)
        clip[:, :, -1] = seen
        if self.loose_hands:
            roots = clip.take(self.loose_hands, 1)
            swapped = swapped_frames(roots[:, :, :-1] * BONES_PER_UNIT, roots[:, :, -1] > 0)
            if swapped.any():
                clip[swapped] = clip[swapped].take(self.mirrored_order, 1)
        return clip

    def _select(self, raw: Dict[str, Any]) -> Tuple[np.ndarray, np.ndarray]:
        if "keypoints" not in raw:
            raise ValueError("a clip given as a dict needs `keypoints`")
        keypoints = np.asarray(raw["keypoints"])
        if keypoints.ndim != 3 or not len(keypoints) or keypoints.dtype.kind not in "fiu":
            raise ValueError("a clip is numbers of shape [frames, joints, channels], not {}".format(keypoints.shape))
        key = (keypoints.shape[1:], _names(raw.get("joints")), _names(raw.get("channels")))
        if key not in self._columns:
            self._columns[key] = self._find_columns(*key)
        columns, confidence = self._columns[key]
        values = keypoints.reshape(len(keypoints), -1).take(columns, 1).astype(np.float64)
        total, blank = values[:, :, 0] + values[:, :, 1], (values[:, :, 0] == 0) & (values[:, :, 1] == 0)
        seen = np.isfinite(total + values[:, :, 2] if len(self.axes) == 3 else total)
        # Estimators mark a missing point with NaN, with no confidence or, having no confidence, with (0, 0).
        with np.errstate(invalid="ignore"):
            seen &= ~blank if confidence is None else ~(values[:, :, confidence] <= 0)
        points = np.where(seen[:, :, None], values, 0.0)[:, :, : len(self.axes)]
        aspect = raw.get("aspect")
        if aspect is None:
            aspect = self._assumed_aspect(points)
        if not 0 < aspect < np.inf:
            raise ValueError("`aspect` is width over height, not {}".format(aspect))
        points[:, :, ::2] *= float(aspect)  # depth is in x's unit
        return points, seen

    def _assumed_aspect(self, points: np.ndarray) -> float:
        """Pixels are square. Fractions of a frame are not, and a wrong guess would stretch every sign."""
        if self.source["has_aspect"] and np.abs(points[:, :, :2]).max() < LARGEST_FRACTION:
            raise ValueError(
                "x and y look like fractions of the frame, so the clip needs its `aspect` (width over height)"
            )
        return 1.0

    def _find_columns(
        self, shape: Tuple[int, ...], joints: Optional[Sequence[str]], channels: Optional[Sequence[str]]
    ) -> Tuple[np.ndarray, Optional[int]]:
        """Where the layout's values are in a flattened frame, and which of them is the confidence."""
        joints = _named(joints, shape[0], [self.source["joints"], self.joints], "joints")
        channels = _named(channels, shape[1], [self.source["channels"], self.axes], "channels")
        for kind, wanted, given in (("joints", self.joints, joints), ("channels", self.axes, channels)):
            lacking = [name for name in wanted if name.lower() not in given]
            if lacking:
                raise ValueError("the model needs {} that the clip lacks: {}".format(kind, ", ".join(lacking)))
        wanted = self.axes + (["confidence"] if "confidence" in channels else [])
        rows = np.array([joints.index(name.lower()) for name in self.joints])
        columns = rows[:, None] * shape[1] + np.array([channels.index(name) for name in wanted])
        return columns, len(self.axes) if "confidence" in channels else None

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


def _names(names: Any) -> Optional[Tuple[str, ...]]:
    return None if names is None else tuple(names.tolist() if isinstance(names, np.ndarray) else names)


def _named(given: Optional[Sequence[str]], count: int, usual: List[List[str]], kind: str) -> List[str]:
    """The clip's own names or, if it has none, those of the first usual order that is as long."""
    for names in usual if given is None else [given]:
        if len(names) == count:
            return [name.lower() for name in names]
    if given is not None:
        raise ValueError("the clip has {} {} but names {}".format(count, kind, len(given)))
    counts = " or ".join(str(number) for number in sorted({len(names) for names in usual}))
    raise ValueError("the clip has {} {}, not {}; name them with `{}`".format(count, kind, counts, kind))
