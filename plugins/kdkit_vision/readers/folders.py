"""Images in a folder for each class, perhaps under a folder for each split; or in one flat folder."""

import io
import posixpath

import kdkit
from kdkit_vision.listing import Listing, files_left_out

UNLABELLED_FOLDERS = ("unlabelled", "unlabeled")


def list_folders(tree: kdkit.FileTree, labelled: bool) -> Listing:
    names = [name for name in tree.names if name.lower().endswith(kdkit.IMAGE_EXTENSIONS)]
    if not names:
        raise kdkit.KdkitError(" ".join([f"{tree.path} has no images that Pillow reads.", *files_left_out(tree, [])]))
    folders = [name.split("/")[:-1] for name in names]
    # An archive often has one folder around everything.
    while all(folders) and len({parts[0] for parts in folders}) == 1 and not _split_of(folders[0][0]):
        folders = [parts[1:] for parts in folders]
    if by_class_first := _has_splits_inside(folders):
        folders = list(map(_split_first, folders))
    splits = [_split_of(parts[0]) if parts else None for parts in folders]
    # A class may be called `train`, but a class has no folders of its own.
    if (
        by_split := by_class_first
        or all(splits)
        or any(split == "train" and parts[1:] for split, parts in zip(splits, folders, strict=True))
    ):
        if strays := sorted({posixpath.dirname(n) or n for n, split in zip(names, splits, strict=True) if not split}):
            raise kdkit.KdkitError(f"{tree.path} has images outside train, val and test: {kdkit.first_few(strays)}")
        inner = (parts[2:] if parts[1:2] == parts[:1] and parts[2:] else parts[1:] for parts in folders)
        folders = [[] if split == "unlabelled" else parts for split, parts in zip(splits, inner, strict=True)]
    targets = [
        name or None
        for name in kdkit.spelt_alike([parts[0] if parts and labelled else "" for parts in folders], keep_case=True)
    ]
    chosen = [split if by_split and split in ("val", "test") else "train" for split in splits]
    _require_one_vocabulary(tree, targets, chosen)
    left_out = files_left_out(tree, names)
    if labelled and not any(targets) and not by_split and (only := posixpath.dirname(names[0])):
        left_out += (f"All images lie in {only}/, which is no class by itself. For one class, use test/{only}/.",)
    return Listing(
        str(tree.path),
        names,
        targets,
        chosen,
        lambda row: kdkit.read_pixels(io.BytesIO(tree.read(names[row]))),
        sorted(filter(None, set(targets))),  # as torchvision's ImageFolder has them, with 10 before 2
        reads_in_any_order=tree.reads_in_any_order,
        left_out=left_out,
    )


def _split_of(folder: str) -> str | None:
    return "unlabelled" if folder.lower() in UNLABELLED_FOLDERS else kdkit.split_in_name(folder)


def _has_splits_inside(folders: list[list[str]]) -> bool:
    """As in cat/train and cat/test. Under a class, a folder such as `test_tubes` alone is no split."""
    inner = {name for parts in folders for name in parts[1:]}
    outer = {_split_of(parts[0]) for parts in folders if parts}
    is_plain = any(kdkit.split_named(name) in ("val", "test") for name in inner)
    return None in outer and (is_plain or len(set(map(_split_of, inner)) - {None}) > 1)


def _split_first(parts: list[str]) -> list[str]:
    depth = next((depth for depth, name in enumerate(parts) if depth and _split_of(name)), None)
    return parts if depth is None else [parts[depth], *parts[:depth]]


def _require_one_vocabulary(tree: kdkit.FileTree, targets: list[str | None], splits: list[str]) -> None:
    trained = {target for target, split in zip(targets, splits, strict=True) if split == "train"} - {None}
    if trained and (others := sorted(map(str, set(targets) - trained - {None}))):
        raise kdkit.KdkitError(f"{tree.path} has held-out class folders that train lacks: {kdkit.first_few(others)}")
