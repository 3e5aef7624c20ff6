"""Where a stream's frames come from. Each comes with its picture, if there is one."""

import json
import os
import re
import sys
import warnings
from typing import Any, BinaryIO, Dict, Iterator, List, Optional, Tuple

from ..video import estimated, is_video
from ..video.pictures import camera_pictures, video_pictures
from .relay import Relay

FRAMES_BUFFERED = 8
MOST_LINE_BYTES = 2**20

Frames = Iterator[Tuple[Any, Any]]


def open_source(
    source: str, preparer: Any, estimator: Any, mirror: bool, live: bool, fps: Optional[float]
) -> List[Relay]:
    """The threads that it passes through. The last gives the frames."""
    camera = re.fullmatch(r"(?:/dev/video)?(\d{1,3})", source)
    if fps and (camera or is_video(source)):
        raise ValueError("--fps is for keypoints; pictures have their own times")
    if camera:
        warnings.warn("kdkit's camera code has met no real camera, only a stand-in.", stacklevel=2)
        # A driver queues its pictures, so they are fetched at once and only the newest is kept.
        newest = Relay(camera_pictures(int(camera.group(1)), mirror), 1, live=True)
        return [newest, Relay(estimated(newest, estimator), FRAMES_BUFFERED, live=True)]
    if live and source != "-":
        raise ValueError("--live is for standard input; a file loses no frame")
    if is_video(source):
        return [Relay(estimated(video_pictures(source, mirror), estimator), FRAMES_BUFFERED, live=False)]
    if estimator or mirror:
        raise ValueError("--estimator and --mirror are for a video or a camera, and these are keypoints")
    if source != "-":
        return [Relay(_clip_frames(source, preparer, fps), FRAMES_BUFFERED, live=False)]
    # Not sys.stdin's own reader: a thread that waits on that keeps Python from exiting.
    return [Relay(_json_lines(os.fdopen(sys.stdin.fileno(), "rb", closefd=False)), FRAMES_BUFFERED, live)]


def _json_lines(lines: BinaryIO) -> Frames:
    described: Dict[str, Any] = {}
    for number, line in enumerate(iter(lambda: lines.readline(MOST_LINE_BYTES), b""), 1):
        if len(line) == MOST_LINE_BYTES:
            raise ValueError("line {} is longer than {} MiB".format(number, MOST_LINE_BYTES >> 20))
        if line.strip():
            try:
                frame = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise ValueError("line {} is not one frame in JSON: {}".format(number, error)) from None
            frame = frame if isinstance(frame, dict) else {"keypoints": frame}
            # Every frame carries the names, since the line that gave them may be dropped.
            described.update((key, frame[key]) for key in ("joints", "channels", "aspect") if key in frame)
            yield dict(described, **frame), None


def _clip_frames(path: str, preparer: Any, fps: Optional[float]) -> Frames:
    clips = preparer.read(path)
    if len(clips) != 1:
        raise ValueError("it holds {} clips, and a stream is one recording".format(len(clips)))
    clip = clips[0][1]
    if "fault" in clip:
        raise ValueError(clip["fault"])
    about = {key: clip[key] for key in ("joints", "channels", "aspect", "estimator") if key in clip}
    fps = fps or preparer.own_fps(clip)
    for number, points in enumerate(clip["keypoints"]):
        yield dict(about, keypoints=points, time=number / fps if fps else None), None
