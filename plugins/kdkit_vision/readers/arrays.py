"""Images as arrays in an .npz."""

from pathlib import Path

import numpy as np

import kdkit
from kdkit_vision.listing import Listing

_IMAGES, _LABELS = ("x", "images", "image", "data"), ("y", "labels", "label", "targets")


def list_arrays(path: Path) -> Listing:
    arrays = kdkit.read_npz(path)
    found: dict[tuple[str, str], np.ndarray] = {}
    for key, array in arrays.items():
        words = key.lower().split("_")
        split = next(filter(None, map(kdkit.split_named, words)), "train")
        for role, names in (("images", _IMAGES), ("labels", _LABELS)):
            if [word for word in words if not kdkit.split_named(word)] in [[name] for name in names]:
                found[split, role] = array
    splits = [split for split in ("train", "val", "test") if (split, "images") in found]
    if not splits:
        raise kdkit.KdkitError(
            f"{path} needs x_train and y_train, or images and labels; it has {kdkit.first_few(arrays)}"
        )
    images, targets = {split: _as_pixels(found[split, "images"], path) for split in splits}, []
    for split in splits:
        labels = found.get((split, "labels"), [None] * len(images[split]))
        if len(labels) != len(images[split]):
            raise kdkit.KdkitError(f"{path} has {len(images[split])} {split} images but {len(labels)} labels")
        targets += list(labels)
    rows = [(split, index) for split in splits for index in range(len(images[split]))]
    return Listing(
        str(path),
        [f"{split}/{index}" for split, index in rows],
        targets,
        _listed_splits(arrays, len(rows), path) or [split for split, _ in rows],
        lambda row: images[rows[row][0]][rows[row][1]],
        arrays["classes"].astype(str).tolist() if "classes" in arrays else None,
    )


def _listed_splits(arrays: dict[str, np.ndarray], count: int, path: Path) -> list[str] | None:
    if (listed := arrays.get("split", arrays.get("splits"))) is None:
        return None
    splits = [kdkit.split_named(word) or "" for word in listed.astype(str).ravel().tolist()]
    if len(splits) != count or not all(splits):
        raise kdkit.KdkitError(f"{path}: `split` needs train, val or test for each of its {count} images")
    return splits


def _as_pixels(images: np.ndarray, path: Path) -> np.ndarray:
    if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] not in (1, 3, 4):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim not in (3, 4) or images.dtype.kind not in "fiu" or not images.size:
        raise kdkit.KdkitError(
            f"{path}: images are [count, height, width, 3], not {list(images.shape)} of {images.dtype}"
        )
    if images.dtype.kind == "f" and not images.min() >= 0:
        raise kdkit.KdkitError(f"{path}: pixels are from 0 to 255, or 0 to 1; these seem to be normalised already")
    return images
