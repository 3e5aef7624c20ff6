"""People in image files."""

import io
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

import kdkit
from kdkit_pose import finding, formats
from kdkit_pose.accounting import account_for
from kdkit_pose.coco import with_detections
from kdkit_pose.people import Annotations, Reading
from kdkit_pose.source import PoseSource
from kdkit_pose.yolo import read_yolo


class Poses(PoseSource):
    """Images with people's joints, in COCO's keypoint format with any skeleton, as YOLO-pose, or as MPII's lists."""

    name = "poses"

    class Options(PoseSource.Options):
        path: Path
        """A folder, a tar or a zip with the images and the annotations; or a YOLO data set's YAML file."""
        annotations: dict[Literal["train", "val", "test"], str] | None = None
        """The JSON file for each split, from `path`. By default those with the split in their name."""
        categories: Annotated[list[str], Field(min_length=1)] | None = None
        """The COCO categories or YOLO classes to learn, by name. By default all that have joints."""
        boxes: Path | None = None
        """A detector's results for the last held-out file. They become the test split, which is scored by AP."""

    def read_annotations(self) -> dict[str, Annotations]:
        self._tree, self._reading = _read(self.options)
        found = self._reading.splits
        if boxes := self.options.boxes:
            if not (held_out := next((split for split in ("test", "val") if split in found), None)):
                raise kdkit.KdkitError("data.boxes needs a val or test file, for the images that the boxes are in")
            found["test"] = with_detections(found[held_out], boxes.read_bytes(), str(boxes))
        return found

    def decode_images(self, workspace: kdkit.Workspace) -> tuple[kdkit.DecodedImages, np.ndarray]:
        tree, located = self._tree, [person.image for person in self.people]
        if not self._reading.has_exact_paths:
            located = finding.locate_images(tree, self.people, self.files)
        sizes = {name: person.image_size for name, person in zip(located, self.people, strict=True)}
        names = [name for name in tree.names if name in sizes]
        self._account = account_for(self._reading, tree, names)
        if tree.path != self.options.path:  # a YAML file's own digest says nothing of the files that it leads to
            self.contents = tree.digest([*names, *sorted(self._reading.files)])

        def decode(row: int) -> np.ndarray:
            content, size = tree.read(names[row]), sizes[names[row]]
            for upright in (True, False):  # some tools annotate the pixels as they are stored
                if size in (None, (image := kdkit.read_pixels(io.BytesIO(content), upright)).shape[:2]):
                    return image
            raise ValueError(f"its height and width are {image.shape[:2]}, and its annotations say {size}")

        rows = {name: row for row, name in enumerate(names)}
        images = kdkit.DecodedImages(
            self.options, workspace, str(tree.path), names, decode, self.contents, tree.reads_in_any_order
        )
        return images, np.array([rows[name] for name in located])

    def caveats(self, rows: dict[str, np.ndarray]) -> list[str]:
        return [*self._account, *super().caveats(rows)]

    @classmethod
    def recipe_for(cls, path: Path) -> dict[str, Any] | None:
        _read(cls.Options(path=path))
        return {
            "extends": "okdhp_lsp",
            "data": {"use": "poses", "path": path.as_posix(), "annotations": None},
            "baseline": True,
        }


def _read(options: Any) -> tuple[kdkit.FileTree, Reading]:
    path = options.path
    if path.is_file() and path.name.lower().endswith(finding.YAML_ENDINGS):
        if options.annotations:
            raise kdkit.KdkitError(f"data.annotations has no effect, since {path} names the splits; set it to null")
        tree = kdkit.FileTree(path.parent)
        return tree, read_yolo(tree, path.name, options.categories)
    tree = kdkit.FileTree(path)
    if not options.annotations and (config := finding.yolo_config_in(tree)):
        return tree, read_yolo(tree, config, options.categories)
    return tree, formats.read_lists(tree, options.annotations or finding.annotation_files(tree), options.categories)
