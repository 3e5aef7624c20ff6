"""Keypoint clips from a file."""

from pathlib import Path
from typing import Annotated, Any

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

    @classmethod
    def recipe_for(cls, path: Path) -> dict[str, Any] | None:
        joints = set(map(str.lower, read_packed(cls.Options(path=path).path).joints))
        teacher = {"use": "signconv", "size": "m", "dropout": 0.5, "train": {"epochs": 150, "weight_decay": 0.3}}
        return {
            "data": {
                "use": "keypoints",
                "path": path.as_posix(),
                "layout": "sign27" if "nose" in joints else "hands20",
            },
            "teachers": {f"teacher{seed}": teacher | {"seed": seed} for seed in (1, 2, 3)},
            "student": {"use": "signconv", "size": "s"},
            "logits": {"use": "mag"},
            "features": {"use": "static_average"},
            "train": {"epochs": 150},
            "baseline": True,
            "deploy": {"use": "onnxruntime"},
        }
