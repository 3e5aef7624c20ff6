"""Makes a clip's points independent of the camera, and resamples them to a fixed length."""

import os
from typing import Any, Dict, List, Optional, Tuple

import numpy as np

from .formats import read_clips
from .hands import swapped_frames
from .resample import sampled
from .selector import Selector
from .streaming.command import follow
from .streaming.stream import Stream
from .video import extract_clip, is_video

# Without reference joints the unit is this many mean bone lengths, which is about the width of the shoulders.
BONES_PER_UNIT = 5.0
MOST_FRAMES = 4096
FRAME_MULTIPLE = 8


def frames_at(rate: float, length: Any, fps: Any) -> Any:
    """How many frames a clip has when it is read at `rate` frames a second."""
    return np.round((length - 1) * rate / fps) + 1


class Preparer:
    main_key = "keypoints"

    def __init__(self, settings: Dict[str, Any]) -> None:
        self.times = np.linspace(0, 1, settings.get("frames", 0))
        self.rate = settings.get("rate", 0.0)
        """For sentences, which keep their own length: the frames a second that the model reads."""
        self.sign_seconds = settings.get("sign_seconds")
        self.usual_fps = settings["source"]["fps"]
        self.hints = settings["hints"]
        self.selector = Selector(settings)
        self.parents, self.children = np.array(settings["bones"]).T
        self.reference = settings["reference"]
        self.hands = np.array(settings["hand_joints"], int)
        self.loose_hands = settings["loose_hands"]
        self.mirrored_order = np.array(settings["mirrored_order"])

    def read(self, path: str) -> List[Tuple[str, Any]]:
        """A video is only named here, so that how to read it can still be added."""
        if is_video(path) and os.path.isfile(path):
            return [(path, {"video": path})]
        return read_clips(path, self.hints)

    def stream(self, predictor: Any, **options: Any) -> Any:
        return Stream(predictor, **options)

    def follow(self, predictor: Any, source: str, report: Any, **options: Any) -> Dict[str, Any]:
        return follow(predictor, source, report, **options)

    def prepare(self, raw: Any) -> Tuple[np.ndarray, Optional[float]]:
        """[coordinates + 1, frames, joints, 1] from an array or a dict; and for a sentence, the seconds that it spans.

        See `normalise`. A dict's `resample_to` asks for another length than the model was trained on. In place of
        `keypoints` it may have a `video`, with `mirror` and an `estimator`.
        """
        raw = raw if isinstance(raw, dict) else {"keypoints": raw}
        if "keypoints" not in raw and "video" in raw:
            found = extract_clip(os.fspath(raw["video"]), raw.get("estimator"), bool(raw.get("mirror")))
            raw = dict(found, resample_to=raw.get("resample_to"))
        elif raw.get("mirror") is True:
            raise ValueError("`mirror` is for a video, and these are keypoints")
        clip = self.normalise(raw)
        if self.rate:
            clip = self.padded(sampled(clip, self._steady_times(len(clip), self.own_fps(raw) or self.usual_fps)))
        else:
            clip = sampled(clip, self._spread_times(raw.get("resample_to")))
        return clip.transpose(2, 0, 1)[..., None], len(clip) / self.rate if self.rate else None

    def _spread_times(self, length: Any) -> np.ndarray:
        if length is not None and np.asarray(length).tolist() not in range(1, MOST_FRAMES + 1):
            raise ValueError("`resample_to` is a number of frames, up to {}, not {!r}".format(MOST_FRAMES, length))
        return self.times if length is None else np.linspace(0, 1, int(length))

    def _steady_times(self, length: int, fps: float) -> np.ndarray:
        frames = frames_at(self.rate, length, fps)
        if frames > MOST_FRAMES:
            raise ValueError("a sentence may last {:.0f} s; `stream` takes any length".format(MOST_FRAMES / self.rate))
        return np.linspace(0, 1, int(frames))

    @staticmethod
    def padded(clip: np.ndarray) -> np.ndarray:
        """Followed by frames with nobody in them, up to a length that every model's strides divide."""
        return np.concatenate([clip, np.zeros((-len(clip) % FRAME_MULTIPLE, *clip.shape[1:]), clip.dtype)])

    @staticmethod
    def own_fps(raw: Dict[str, Any]) -> Optional[float]:
        fps = np.asarray(raw.get("fps"))
        if raw.get("fps") is not None and (fps.ndim or fps.dtype.kind not in "fiu" or not 0 < fps < np.inf):
            raise ValueError("`fps` is one positive number, not {!r}".format(raw["fps"]))
        return None if raw.get("fps") is None else float(fps)

    def normalise(self, raw: Any) -> np.ndarray:
        """[frames, joints, coordinates + seen] in float32, centred and scaled, with zeros where a point is missing.

        `raw` is [frames, joints, channels], or a dict with that as `keypoints`, and optionally `joints` and
        `channels` (names) and `aspect` (width over height, where x and y are fractions of each).
        """
        return self.measure(raw)[0]

    def measure(self, raw: Any) -> Tuple[np.ndarray, np.ndarray, float]:
        """The normalised clip, and what that loses: each point's confidence, and its unit in the raw clip's."""
        points, confidence = self.selector.select(raw if isinstance(raw, dict) else {"keypoints": raw})
        return self.centred(points, confidence)[:3]

    def centred(
        self, points: np.ndarray, confidence: np.ndarray, trim: bool = True
    ) -> Tuple[np.ndarray, np.ndarray, float, slice]:
        """As `measure`, from selected points, and with the frames that were kept. A sentence keeps them all."""
        seen, kept = confidence > 0, slice(None)
        if trim and not self.rate:
            active = np.flatnonzero(seen.take(self.hands, 1).any(1) if len(self.hands) else seen.any(1))
            kept = slice(active[0], active[-1] + 1) if len(active) else kept
        points, seen, confidence = points[kept], seen[kept], confidence[kept]
        centre, unit = self.frame_of_reference(points, seen)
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
        return clip, confidence, unit, kept

    def frame_of_reference(self, points: np.ndarray, seen: np.ndarray) -> Tuple[np.ndarray, float]:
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
