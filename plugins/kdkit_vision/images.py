"""Images from files."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

import kdkit
from kdkit_vision.listing import Listing
from kdkit_vision.readers.arrays import list_arrays
from kdkit_vision.readers.folders import list_folders
from kdkit_vision.readers.tables import TABLE_EXTENSIONS, has_label_column, list_table
from kdkit_vision.source import ImageSource


class Images(ImageSource):
    """Class folders, a table of paths and labels, a tar or zip of either, or arrays in an .npz."""

    name = "images"

    class Options(ImageSource.Options):
        path: Path
        unlabelled: Path | None = None
        """More images to train on, in any of those forms. They learn from the teachers alone."""
        table: str | None = None
        """The table to read, within a folder or an archive that has several."""
        labels: list[str] | None = None
        """The table's columns that hold the targets, if that is not plain from their names."""
        separator: Annotated[str, Field(min_length=1)] | None = None
        """What parts several labels in one cell. By default `;`, `|` or `,`."""

    def list_images(self, task_kind: str) -> Listing:
        options = self.options
        listing = _list(options.path, task_kind, options.table, options.labels, options.separator)
        return listing.with_unlabelled(_list(options.unlabelled, None)) if options.unlabelled else listing

    @classmethod
    def recipe_for(cls, path: Path) -> dict[str, Any] | None:
        listing = _list(path, "classes")
        teacher = {"use": "timm", "model": "resnet18.a1_in1k", "train": {"freeze": "backbone", "epochs": 20}}
        try:
            side = min(224, *listing.read(0).shape[:2])
        except ValueError as error:
            raise kdkit.KdkitError(f"{listing.ids[0]}: {error}") from None
        recipe: dict[str, Any] = {
            "data": {"use": "images", "path": path.as_posix()},
            "teachers": {"resnet18": teacher | {"input": {"size": max(96, side)}}},
            "student": {"use": "resnet", "width": 32},
            "logits": {"use": "aver"},
            "features": {"use": "static_average"},
            "train": {"epochs": 60},
            "baseline": True,
            "deploy": {"use": "onnxruntime"},
        }
        if any(target is not None for target in listing.targets):
            kdkit.encode_targets(listing.targets, "classes", listing.classes, listing.origin)
            return recipe
        return {"extends": "mlckd_small", "data": {"use": "images", "path": path.as_posix()}}


def _list(
    path: Path,
    task_kind: str | None,
    table: str | None = None,
    labels: list[str] | None = None,
    separator: str | None = None,
) -> Listing:
    """Without `task_kind`, labels are not looked for."""
    if path.suffix.lower() == ".npz":
        return list_arrays(path)
    if path.is_file() and path.suffix.lower() in TABLE_EXTENSIONS:
        return list_table(None, path, task_kind, labels, separator)
    if not (path.is_dir() or kdkit.is_archive(path)):
        raise kdkit.KdkitError(f"{path} is none of a folder, a tar, a zip, a table (.csv or .tsv) and an .npz")
    tree = kdkit.FileTree(path)
    tables = [name for name in tree.names if name.lower().endswith(TABLE_EXTENSIONS) and name.count("/") <= 1]
    if table and table not in tree.names:
        raise kdkit.KdkitError(f"{path} has no table '{table}'; {kdkit.suggest(table, tables)}")
    if (
        tables
        and not (table or labels)
        and task_kind not in ("labels", "quantities")
        and not any(has_label_column(tree, n) for n in tables)
    ):
        with contextlib.suppress(kdkit.KdkitError):  # a list of licences, say, does not override class folders
            if len((by_folder := list_folders(tree, labelled=True)).classes or ()) > 1:
                kdkit.say(f"The classes are the folders; no `label` column is in {kdkit.first_few(tables)}.")
                return by_folder
    if table or (tables and task_kind):
        return list_table(tree, [table] if table else tables, task_kind, labels, separator)
    return list_folders(tree, labelled=task_kind is not None)
