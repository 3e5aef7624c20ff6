"""Finds the annotation files in a folder or an archive, and the images that they name."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

import kdkit
from kdkit_pose.entries import refuse_any
from kdkit_pose.people import Person
from kdkit_pose.yolo_paths import text_of

YAML_ENDINGS = (".yaml", ".yml")
# COCO's folder also has captions and instances, and detectors' results are often kept there.
_NOT_KEYPOINTS = ("caption", "instances", "detection", "result", "stuff", "panoptic", "image_info")


def yolo_config_in(tree: kdkit.FileTree) -> str | None:
    configs, with_images = _yaml_files_with(tree, "kpt_shape"), _yaml_files_with(tree, "train")
    # A model's YAML file has that key too, but names no images.
    if len(configs := [name for name in configs if name in with_images] or configs) > 1:
        raise kdkit.KdkitError(
            f"{tree.path} has several YOLO data sets: {kdkit.first_few(configs)}. Give one as data.path"
        )
    return configs[0] if configs else None


def annotation_files(tree: kdkit.FileTree) -> dict[str, str]:
    """COCO's or MPII's, by split."""
    every = [name for name in tree.names if name.lower().endswith(".json")]
    files = [name for name in every if not any(word in posixpath.basename(name).lower() for word in _NOT_KEYPOINTS)]
    if not (by_split := _by_split(files)):  # the names do not decide it, so the contents must
        by_split = _by_split(files := [name for name in every if _has_joints(tree.read(name))])
    if not files:
        raise kdkit.KdkitError(f"{tree.path} has no keypoint annotations: {_what_it_has(tree, every)}")
    if not by_split:
        raise kdkit.KdkitError(
            f"{tree.path} has the JSON files: {kdkit.first_few(files)}. "
            "Say which is which with data.annotations: {train: FILE, val: FILE}"
        )
    if "val" in by_split and "test" in by_split:
        test = tree.read(by_split["test"])
        if b'"joints"' not in test and b'"center"' in test:
            del by_split["test"]  # MPII's test list has no joints
    return by_split


def _by_split(files: list[str]) -> dict[str, str]:
    """Empty unless each split has just one."""
    by_split = defaultdict(list)
    for name in files:
        # Roboflow keeps `_annotations.coco.json` in a folder for each split.
        by_split[kdkit.split_in_name(name) or kdkit.split_in_name(posixpath.dirname(name))].append(name)
    unnamed = by_split.pop(None, [])
    if not by_split and len(unnamed) == 1:
        return {"train": unnamed[0]}
    if any(len(names) > 1 for names in by_split.values()):
        return {}
    return {str(split): names[0] for split, names in sorted(by_split.items(), key=lambda pair: pair[0] != "train")}


def _has_joints(content: bytes) -> bool:
    return (b'"keypoints"' in content and b'"annotations"' in content) or b'"joints_vis"' in content


def _yaml_files_with(tree: kdkit.FileTree, key: str) -> list[str]:
    files = (name for name in tree.names if name.lower().endswith(YAML_ENDINGS))
    return [name for name in files if re.search(rf"""(^|[{{,]\s*)["']?{key}["']?\s*:""", text_of(tree, name), re.M)]


def _what_it_has(tree: kdkit.FileTree, json_files: list[str]) -> str:
    if configs := _yaml_files_with(tree, "names"):
        return f"{kdkit.first_few(configs)} has no kpt_shape, so its YOLO labels are boxes or outlines"
    if any(re.search(r"(^|/)labels/.*\.txt$", name, re.IGNORECASE) for name in tree.names):
        return "its labels/*.txt are read as YOLO-pose only with a data.yaml that gives kpt_shape and train"
    if json_files:
        return f"there are no joints in {kdkit.first_few(json_files)}"
    return "it has no COCO keypoint file, MPII list or YOLO-pose data.yaml"


def locate_images(tree: kdkit.FileTree, people: Sequence[Person], splits: Sequence[str]) -> list[str]:
    """The file of each person's image. Annotations seldom say which folder it is in."""
    by_file, located, faults = defaultdict(list), [], []
    for name in tree.names:
        by_file[posixpath.basename(name).lower()].append(name)
    folders = {posixpath.basename(posixpath.dirname(name)).lower() for name in tree.names} - {""}
    for person, split in zip(people, splits, strict=True):
        wanted = "/" + posixpath.normpath(person.image.replace("\\", "/")).lower()
        matches = by_file[posixpath.basename(wanted)]
        if posixpath.basename(posixpath.dirname(wanted)) in folders:  # it says where, and there is such a place
            matches = [name for name in matches if f"/{name.lower()}".endswith("/".join(["", *wanted.split("/")[-2:]]))]
        for hint in (wanted, f"/{split}"):  # several folders may have a 0001.jpg
            matches = [name for name in matches if hint in f"/{name.lower()}"] or matches
        located += matches[:1]
        if len(matches) != 1:
            faults.append(f"{person.image} " + (f"could be {kdkit.first_few(matches, 2)}" if matches else "is missing"))
    faults = list(dict.fromkeys(faults))
    refuse_any(faults, f"{tree.path} lacks {len(faults)} of the images that its annotations name:")
    return located
