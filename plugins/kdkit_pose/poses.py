"""People in image files."""

import io
import posixpath
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

import numpy as np

import kdkit
from kdkit_pose import formats
from kdkit_pose.people import Annotations
from kdkit_pose.source import PoseSource

# COCO's folder also has captions and instances, and detectors' results are often kept there.
_NOT_KEYPOINTS = ("caption", "instances", "detection", "result", "stuff", "panoptic", "image_info")


class Poses(PoseSource):
    """Images with people's joints, annotated in COCO's keypoint format with any skeleton, or as MPII's lists."""

    name = "poses"

    class Options(PoseSource.Options):
        path: Path
        """A folder, a tar or a zip with the images and the annotations."""
        annotations: dict[Literal["train", "val", "test"], str] | None = None
        """The JSON file for each split, from `path`. By default those with the split in their name."""
        boxes: Path | None = None
        """A detector's results for the last held-out file. They become the test split, which is scored by AP."""

    def read_annotations(self) -> dict[str, Annotations]:
        self._tree = tree = kdkit.FileTree(self.options.path)
        names = self.options.annotations or _annotation_files(tree)
        for name in names.values():
            if not tree.has(name):
                known = [other for other in tree.names if other.lower().endswith(".json")]
                raise kdkit.KdkitError(f"{tree.path} has no '{name}'; {kdkit.suggest(name, known)}")
        found = {split: formats.read_annotations(tree.read(name), tree.where(name)) for split, name in names.items()}
        held_out = next((split for split in ("test", "val") if split in found), None)
        for split in (s for s in found if found[s].skeleton is formats.MPII and kdkit.split_in_name(names[s]) == "val"):
            for name in [name for name in tree.names if name.lower().endswith(".mat") and "val" in name.lower()][:1]:
                found[split] = formats.with_head_sizes(found[split], tree.read(name), tree.where(name))
        if boxes := self.options.boxes:
            if not held_out:
                raise kdkit.KdkitError("data.boxes needs a val or test file, for the images that the boxes are in")
            found["test"] = formats.with_detections(found[held_out], boxes.read_bytes(), str(boxes))
        return found

    def decode_images(self, workspace: kdkit.Workspace) -> tuple[kdkit.Decoded, np.ndarray]:
        tree, by_file = self._tree, defaultdict(list)
        for name in tree.names:
            by_file[posixpath.basename(name).lower()].append(name)
        located, faults = [], []
        folders = {posixpath.basename(posixpath.dirname(name)).lower() for name in tree.names} - {""}
        for person, split in zip(self.people, self.files, strict=True):
            wanted = "/" + posixpath.normpath(person.image.replace("\\", "/")).lower()
            matches = by_file[posixpath.basename(wanted)]
            if posixpath.basename(posixpath.dirname(wanted)) in folders:  # it says where, and there is such a place
                matches = [
                    name for name in matches if f"/{name.lower()}".endswith("/".join(["", *wanted.split("/")[-2:]]))
                ]
            for hint in (wanted, f"/{split}"):  # several folders may have a 0001.jpg
                matches = [name for name in matches if hint in f"/{name.lower()}"] or matches
            located += matches[:1]
            if len(matches) != 1:
                faults.append(
                    f"{person.image} " + (f"could be {kdkit.first_few(matches, 2)}" if matches else "is missing")
                )
        if faults := list(dict.fromkeys(faults)):
            heading = f"{tree.path} lacks {len(faults)} of the images that its annotations name:"
            raise kdkit.KdkitError("\n  ".join([heading, *faults[: formats.MOST_FAULTS_SHOWN]]))
        sizes = {name: person.image_size for name, person in zip(located, self.people, strict=True)}
        names = [name for name in tree.names if name in sizes]

        def decode(row: int) -> np.ndarray:
            content, size = tree.read(names[row]), sizes[names[row]]
            for upright in (True, False):  # some tools annotate the pixels as they are stored
                if size in (None, (image := kdkit.decode_image(io.BytesIO(content), upright)).shape[:2]):
                    return image
            raise ValueError(f"its height and width are {image.shape[:2]}, and its annotations say {size}")

        rows = {name: row for row, name in enumerate(names)}
        images = kdkit.Decoded(workspace, str(tree.path), names, decode, in_any_order=tree.reads_in_any_order)
        return images, np.array([rows[name] for name in located])

    @classmethod
    def recipe_for(cls, path: Path) -> dict[str, Any] | None:
        tree = kdkit.FileTree(path)
        name = next(iter(_annotation_files(tree).values()))
        formats.read_annotations(tree.read(name), tree.where(name))
        return {
            "extends": "okdhp_lsp",
            "data": {"use": "poses", "path": path.as_posix(), "annotations": None},
            "baseline": True,
        }


def _annotation_files(tree: kdkit.FileTree) -> dict[str, str]:
    files = [name for name in tree.names if name.lower().endswith(".json")]
    files = [name for name in files if not any(word in posixpath.basename(name).lower() for word in _NOT_KEYPOINTS)]
    by_split = defaultdict(list)
    for name in files:
        # Roboflow keeps `_annotations.coco.json` in a folder for each split.
        by_split[kdkit.split_in_name(name) or kdkit.split_in_name(posixpath.dirname(name))].append(name)
    unnamed = by_split.pop(None, [])
    if not by_split and len(unnamed) == 1:
        return {"train": unnamed[0]}
    if not by_split or any(len(names) > 1 for names in by_split.values()):
        raise kdkit.KdkitError(
            f"{tree.path} has the JSON files: {kdkit.first_few(files) or 'none'}. "
            "Say which is which with data.annotations: {train: FILE, val: FILE}"
        )
    if (
        "val" in by_split
        and "test" in by_split
        and b'"joints"' not in (test := tree.read(by_split["test"][0]))
        and b'"center"' in test
    ):
        del by_split["test"]  # MPII's test list has no joints
    return {str(split): names[0] for split, names in sorted(by_split.items(), key=lambda pair: pair[0] != "train")}
