"""Reads a YOLO-pose data set, by putting it in COCO's terms. It is then checked and scored in the same way."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import ExifTags, Image

import kdkit
from kdkit_pose.coco import read_coco
from kdkit_pose.entries import refuse_any
from kdkit_pose.people import Annotations, Reading
from kdkit_pose.yolo_config import YoloConfig, read_config
from kdkit_pose.yolo_paths import YoloPaths, text_of

BOX_COLUMNS = 5  # the class, then the centre, width and height
MOST_FRACTION = 2  # a joint may lie a little outside its image; far more means pixels
_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF's orientations


def read_yolo(tree: kdkit.FileTree, name: str, wanted: Sequence[str] | None) -> Reading:
    origin = tree.where(name)
    config = read_config(text_of(tree, name), origin)
    paths = YoloPaths(tree, name, config.path or "")
    splits, remarks = _images_by_split(tree, config, paths, origin)
    labels = {image: label for images in splits.values() for image in images if (label := paths.label_of(image))}
    shared = [tree.where(label) for label, count in Counter(labels.values()).items() if count > 1]
    refuse_any(shared, f"{origin}: each of these label files fits several images, which differ only in their endings:")
    rows, sizes = _read_files(tree, config, labels, origin)
    categories = [{"id": key, "name": name, "keypoints": config.joints_of(key)} for key, name in config.classes.items()]

    def annotations_of(split: str) -> Annotations:
        posed = [image for image in splits[split] if image in sizes]
        people = [
            _entry(image, line, row, sizes[image], config) for image in posed for line, row in rows[labels[image]]
        ]
        if not people:
            raise kdkit.KdkitError(
                f"{origin} has no annotations for `{split}`: of its {len(splits[split])} images, none has a .txt with "
                "a row, under `labels` or beside it"
            )
        images = [
            {"id": image, "file_name": image, "height": sizes[image][0], "width": sizes[image][1]} for image in posed
        ]
        document = {"images": images, "annotations": people, "categories": categories}
        found = read_coco(document, f"{origin} ({split})", wanted)
        return replace(found, skeleton=replace(found.skeleton, opposites=config.flip_idx or None))

    used = {name, *labels.values(), *paths.lists}
    return Reading({split: annotations_of(split) for split in splits}, used, remarks, has_exact_paths=True)


def _images_by_split(
    tree: kdkit.FileTree, config: YoloConfig, paths: YoloPaths, origin: str
) -> tuple[dict[str, list[str]], list[str]]:
    found = {place: paths.images_of(place) for places in config.splits.values() for place in places}
    named = {split: {i for place in places for i in found[place]} for split, places in config.splits.items()}
    remarks, taken = [], set[str]()
    if absent := [place for place in found if not found[place]]:
        # Roboflow names all three splits, whichever it has. That is harmless only if no labelled image is left over.
        listed = set[str]().union(*named.values())
        others = (name for name in tree.names if name.lower().endswith(kdkit.IMAGE_EXTENSIONS) and name not in listed)
        if ("train" in named and not named["train"]) or not listed or any(map(paths.label_of, others)):
            raise kdkit.KdkitError(f"{origin} names {kdkit.first_few(absent)}, where {tree.path} has no images")
        remarks.append(f"{origin} names {kdkit.first_few(absent)}, where there are no images.")
    for split in sorted(named, key=lambda split: len(named[split])):  # `images/val` goes before the `images` around it
        if repeated := named[split] & taken:
            remarks.append(f"{len(repeated)} images of `{split}` are also in another split, and count only there.")
        named[split] -= taken
        taken |= named[split]
    return {split: sorted(images) for split, images in named.items() if images}, remarks


def _read_files(
    tree: kdkit.FileTree, config: YoloConfig, labels: dict[str, str], origin: str
) -> tuple[dict[str, list[tuple[int, np.ndarray]]], dict[str, tuple[int, int]]]:
    """Each label file's rows with their lines, and each labelled image's size. A compressed tar is read in order."""
    rows: dict[str, list[tuple[int, np.ndarray]]] = {label: [] for label in labels.values()}
    sizes, faults = {}, []
    for name in tree.names:
        if name in labels:
            try:
                sizes[name] = _upright_size(tree, name)
            except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
                faults.append(f"{name}: it is empty, too large, or not an image")
        elif name in rows:
            for line, text in enumerate(text_of(tree, name).splitlines(), 1):
                try:
                    rows[name] += [(line, _row(text, config))] if text.strip() else []
                except ValueError as error:
                    faults.append(f"{name}:{line}: {error}")
    refuse_any(faults, f"the data set of {origin} has {len(faults)} faults:")
    return rows, sizes


def _row(text: str, config: YoloConfig) -> np.ndarray:
    row, (joints, numbers) = np.array(text.split(), float), config.kpt_shape
    if len(row) not in (BOX_COLUMNS, width := BOX_COLUMNS + joints * numbers):
        raise ValueError(f"it has {len(row)} numbers, and kpt_shape [{joints}, {numbers}] needs {width}")
    if not np.isfinite(row).all():
        raise ValueError("its numbers must be finite")
    if row[0] not in config.classes:
        raise ValueError(f"its class {row[0]:g} is not among the `names`")
    if np.append(row[1:BOX_COLUMNS], row[BOX_COLUMNS:].reshape(-1, numbers)[:, :2]).max() > MOST_FRACTION:
        raise ValueError("its numbers look like pixels; they must be fractions of the image's width and height")
    if row[3:BOX_COLUMNS].min() < 0 or not row[3:BOX_COLUMNS].any():
        raise ValueError("its box must have a positive size")
    return row


def _upright_size(tree: kdkit.FileTree, name: str) -> tuple[int, int]:
    """Height and width as YOLO's trainer sees the image, from its header."""
    with Image.open(tree.path / name if tree.path.is_dir() else io.BytesIO(tree.read(name))) as image:
        # Pillow has turned a TIFF's size already.
        turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _ON_ITS_SIDE
        return (image.width, image.height) if turned else (image.height, image.width)


def _entry(image: str, line: int, row: np.ndarray, size: tuple[int, int], config: YoloConfig) -> dict[str, Any]:
    scale, points = np.array(size[::-1]), row[BOX_COLUMNS:].reshape(-1, config.kpt_shape[1])
    centre, extent = row[1:BOX_COLUMNS].reshape(2, 2) * scale
    # Without a third number, a joint that is not labelled is written as negative or as 0 0.
    labelled = points[:, 2] if points.shape[1] == 3 else (points >= 0).all(1) & points.any(1)
    keypoints = np.column_stack([points[:, :2] * scale, labelled]).ravel().tolist()
    box = [*(centre - extent / 2), *extent]
    return {"id": line, "image_id": image, "category_id": int(row[0]), "bbox": box, "keypoints": keypoints}
