"""Keypoint clips from a file."""

from pathlib import Path

from kdkit_skeleton.clips import Clips, read_packed
from kdkit_skeleton.source import ClipSource


class Keypoints(ClipSource):
    """Labelled keypoint clips, in kdkit's packed format."""

    name = "keypoints"

    class Options(ClipSource.Options):
        path: Path
        """A packed .npz file, or a folder with a clips.npz."""

    def read(self) -> Clips:
        return read_packed(self.options.path)
