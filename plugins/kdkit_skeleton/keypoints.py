"""Keypoint clips from a file."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from kdkit_skeleton.clips import Clips, read_packed
from kdkit_skeleton.source import ClipSource


class Keypoints(ClipSource):
    """Labelled keypoint clips, in kdkit's packed format."""

    name = "keypoints"

    class Options(ClipSource.Options):
        # Resolved here, so that the file is fingerprinted rather than all that lies beside it.
        path: Annotated[Path, AfterValidator(lambda path: path / "clips.npz" if path.is_dir() else path)]
        """A packed .npz file, or a folder with a clips.npz."""

    def read(self) -> Clips:
        return read_packed(self.options.path)
