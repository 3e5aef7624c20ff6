"""Checks a raw clip, and picks a layout's points out of it."""

import difflib
import re
import warnings
from typing import Any, Dict, List, Optional, Sequence, Set, Tuple

import numpy as np

from .formats import joints as known
from .formats.arrays import has_depth_for_confidence, with_confidences
from .formats.missing import is_missing, seen_points
from .formats.orders import name_joints

AXES = ("x", "y", "z")
CHANNELS = {"x": "x", "y": "y", "z": "z", "confidence": "confidence", "visibility": "confidence", "score": "confidence"}
KEYS = ("keypoints", "joints", "channels", "aspect", "resample_to")
# An estimator may place a joint outside the frame, but not this far; pixel coordinates always go beyond it.
LARGEST_FRACTION = 4.0

Names = Optional[Tuple[str, ...]]


def are_fractions(points: np.ndarray) -> bool:
    return bool(np.fmax.reduce(np.abs(points), axis=None) < LARGEST_FRACTION)


def estimator_mismatch(given: Optional[str], trained: Optional[str]) -> Optional[str]:
    """In words, if both are known and differ in more than a version number."""
    names = [name.lower().split(", ") for name in (given, trained) if name]
    kinds = {frozenset(re.sub(r"v?\d+(\.\d+)+|\W", "", part) for part in parts) for parts in names}
    if len(kinds) < 2:
        return None
    return "These keypoints are from '{}', and the model learned from '{}': it may be less accurate.".format(
        given, trained
    )


class Selector:
    def __init__(self, settings: Dict[str, Any]) -> None:
        self.joints = settings["joints"]
        self.axes = list(AXES[: settings["dimensions"]])
        self.source = settings["source"]
        self.usual_aspect = settings["hints"].get("aspect")
        self._hints = settings["hints"]
        self._recipes_joints = known.expanded(self._hints.get("joints") or [])
        self._origins = settings.get("origins", [])
        self._columns: Dict[Tuple[Any, ...], Tuple[np.ndarray, List[str], List[str]]] = {}
        self._estimators_met: Set[str] = set()

    def select(self, raw: Dict[str, Any], may_be_empty: bool = False) -> Tuple[np.ndarray, np.ndarray]:
        """Points [frames, joints, coordinates] in square units, zero where missing; and their confidences, likewise."""
        raw = with_confidences(raw) if "keypoints" in raw else raw
        keypoints = _keypoints(raw)
        self._compare_estimator(raw.get("estimator"))
        key = (keypoints.shape[1:], _names(raw, "joints") or self.joints_of(keypoints), _names(raw, "channels"))
        if key not in self._columns:
            self._columns[key] = self._find_columns(*key)
        columns, joints, channels = self._columns[key]
        if key[2] is None and not self._hints.get("channels") and has_depth_for_confidence(keypoints, channels):
            raise ValueError("its third channel is often negative, so it is no confidence; name it with `channels`")
        values = keypoints.reshape(len(keypoints), -1).take(columns, 1).astype(np.float64)
        x, y, dimensions = values[:, :, 0], values[:, :, 1], len(self.axes)
        confidence = values[:, :, -1] if values.shape[2] > dimensions else 1.0
        if self._origins:  # an origin is seen where its part is, which the layout may have only some of
            x, y, scores = (
                keypoints[:, :, channels.index(name)] if name in channels else np.ones(1)
                for name in ("x", "y", "confidence")
            )
            seen = seen_points(joints, self._origins, x, y, scores).take(columns[:, 0] // len(channels), 1)
        else:
            seen = ~is_missing(x, y, confidence)
        seen &= np.isfinite(values[:, :, dimensions - 1])
        points = np.where(seen[:, :, None], values, 0.0)[:, :, :dimensions]
        if seen.any():
            points[:, :, ::2] *= self._aspect(raw.get("aspect"), points)  # depth is in x's unit
        elif not may_be_empty:
            raise ValueError("none of the layout's joints is seen in any frame")
        return points, np.where(seen, np.fmin(confidence, 2.0), 0.0)  # a confidence of NaN says nothing against a point

    def joints_of(self, keypoints: np.ndarray) -> Names:
        """For a clip that names none, where a file's would be found by the recipe's `joints` or by the body."""
        count = keypoints.shape[1]
        is_found = count in known.JOINED_PARTS or count == len(self._recipes_joints)
        if is_found and keypoints.shape[2] >= 2 and self.usual_joints(count):
            return tuple(name_joints(keypoints, self._hints).joints)
        return None

    def usual_joints(self, count: int) -> Names:
        """The order of the training files that have this many joints."""
        usual = [self._recipes_joints, known.expanded(self._hints.get("part_order") or []), self.source["joints"]]
        return next((tuple(names) for names in usual if len(names) == count), None)

    def nobody(self) -> Tuple[np.ndarray, np.ndarray]:
        """One frame of what `select` gives, with every point missing."""
        return np.zeros((len(self.joints), len(self.axes))), np.zeros(len(self.joints))

    def _compare_estimator(self, given: Any) -> None:
        if given is not None and str(given) not in self._estimators_met:
            self._estimators_met.add(str(given))
            mismatch = estimator_mismatch(str(given), self.source["estimator"])
            if mismatch:
                warnings.warn(mismatch, stacklevel=2)

    def _aspect(self, given: Any, points: np.ndarray) -> float:
        """Pixels are square. Fractions of a frame are not, and a wrong guess would stretch every sign."""
        fractions = are_fractions(points[:, :, :2])
        given = self.usual_aspect if given is None and fractions else given
        if given is None:
            if fractions and self.source["square"]:
                raise ValueError(
                    "x and y look like fractions of the frame, so the clip needs its `aspect` (--with aspect=1.78)"
                )
            return 1.0
        aspect = np.asarray(given)
        if aspect.ndim or aspect.dtype.kind not in "fiu" or not 0 < float(aspect) < np.inf:
            raise ValueError("`aspect` is one number, width over height, not {!r}".format(given))
        if not fractions and float(aspect) != 1:
            raise ValueError("x and y look like pixels, which are square; `aspect` is for fractions of the frame")
        return float(aspect)

    def _find_columns(
        self, shape: Tuple[int, ...], given_joints: Names, given_channels: Names
    ) -> Tuple[np.ndarray, List[str], List[str]]:
        """Where the layout's coordinates, then any confidence, are in a flattened frame; and the clip's names."""
        joints = _named(given_joints, shape[0], [self.source["joints"], self.joints], "joints")
        channels = _named(
            given_channels,
            shape[1],
            [self._hints.get("channels") or [], self.source["channels"], self.axes],
            "channels",
        )
        for name in set(channels) - set(CHANNELS):
            raise ValueError("channels are among {}, not {}".format(", ".join(CHANNELS), name))
        channels = [CHANNELS[name] for name in channels]
        for kind, wanted, given in (("joints", self.joints, joints), ("channels", self.axes, channels)):
            lacking = [name for name in wanted if name.lower() not in given]
            if lacking:
                raise ValueError("the model needs {} that the clip lacks: {}".format(kind, ", ".join(lacking)))
        wanted = self.axes + (["confidence"] if "confidence" in channels else [])
        rows = np.array([joints.index(name.lower()) for name in self.joints])
        return rows[:, None] * shape[1] + np.array([channels.index(name) for name in wanted]), joints, channels


def _keypoints(raw: Dict[str, Any]) -> np.ndarray:
    if "fault" in raw:
        raise ValueError(raw["fault"])
    if "keypoints" not in raw:
        raise ValueError("a clip given as a dict needs `keypoints`")
    for key in raw.keys() - KEYS:  # other keys are the user's own, but a near miss would be ignored in silence
        for meant in set(difflib.get_close_matches(str(key).lower(), KEYS, 1, 0.65)) - raw.keys():
            raise ValueError("the clip has `{}`; did you mean `{}`?".format(key, meant))
    try:
        keypoints = np.asarray(raw["keypoints"])
        keypoints = keypoints if keypoints.dtype.kind in "fiu" else keypoints.astype(float)  # None becomes NaN
    except (TypeError, ValueError):
        raise ValueError("a clip holds numbers alone, as many in every frame") from None
    if keypoints.ndim != 3 or not len(keypoints):
        raise ValueError("a clip has the shape [frames, joints, channels], not {}".format(keypoints.shape))
    return keypoints


def _names(raw: Dict[str, Any], key: str) -> Names:
    names = raw[key].tolist() if isinstance(raw.get(key), np.ndarray) else raw.get(key)
    if names is not None and not (isinstance(names, (list, tuple)) and set(map(type, names)) <= {str, np.str_}):
        raise ValueError("`{}` is a list of names".format(key))
    return None if names is None else tuple(names)


def _named(given: Optional[Sequence[str]], count: int, usual: List[List[str]], kind: str) -> List[str]:
    """The clip's own names or, if it has none, those of the first usual order that is as long."""
    for names in usual if given is None else [given]:
        if len(names) == count:
            return [name.lower() for name in names]
    if given is not None:
        raise ValueError("the clip has {} {} but names {}".format(count, kind, len(given)))
    counts = " or ".join(str(number) for number in sorted({len(names) for names in usual if names}))
    raise ValueError("the clip has {} {}, not {}; name them with `{}`".format(count, kind, counts, kind))
