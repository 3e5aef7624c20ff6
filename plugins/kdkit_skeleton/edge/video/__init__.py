"""From a video to keypoints. Packing, prediction and streaming all come through here."""

from typing import Any, Dict, Iterable, Iterator, Tuple

import numpy as np

from ..formats.arrays import MOST_CLIP_FRAMES, clip_of
from ..resample import evenly_timed
from .estimators import estimator_class
from .pictures import VIDEO_EXTENSIONS, Picture, video_pictures

__all__ = ["VIDEO_EXTENSIONS", "estimated", "estimator_class", "extract_clip", "is_video"]

Frame = Dict[str, Any]
"""`keypoints` [joints, channels] or None, with their `time`, `joints`, `channels`, `aspect` and `estimator`."""


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_EXTENSIONS)


def estimated(pictures: Iterable[Picture], estimator: Any = None) -> Iterator[Tuple[Frame, np.ndarray]]:
    """Each picture's keypoints, and the picture. An estimator follows one video, so each gets its own."""
    follower = estimator_class(estimator)()
    about = {"joints": list(follower.joints), "channels": list(follower.channels), "estimator": follower.name}
    shape = (len(follower.joints), len(follower.channels))
    try:
        for seconds, picture in pictures:
            points = follower(picture)
            if points is not None and np.shape(points) != shape:
                raise ValueError(
                    "the estimator gave the shape {}, and its joints and channels make {}".format(
                        np.shape(points), shape
                    )
                )
            yield dict(about, keypoints=points, time=seconds, aspect=picture.shape[1] / picture.shape[0]), picture
    finally:
        if hasattr(follower, "close"):
            follower.close()


def extract_clip(path: str, estimator: Any = None, mirror: bool = False) -> Dict[str, Any]:
    """A whole video as a clip, with its frames evenly spaced in time."""
    frames = []
    for frame, _ in estimated(video_pictures(path, mirror), estimator):
        frames.append(frame)
        if len(frames) > MOST_CLIP_FRAMES:
            raise ValueError("a clip has {:,} frames at most; `stream` takes any number".format(MOST_CLIP_FRAMES))
    first = frames[0]
    nobody = np.full((len(first["joints"]), len(first["channels"])), np.nan)
    points = np.array([nobody if frame["keypoints"] is None else frame["keypoints"] for frame in frames], np.float32)
    if np.isnan(points).all():
        raise ValueError("nobody is seen in any of its {} frames".format(len(frames)))
    about = {key: first[key] for key in ("aspect", "estimator")}
    clip = clip_of(points, first["joints"], first["channels"], "video", **about)
    clip["keypoints"], clip["fps"] = evenly_timed(clip["keypoints"], np.array([frame["time"] for frame in frames]))
    return clip
