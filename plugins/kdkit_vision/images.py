"""Images from files."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

import kdkit
from kdkit_vision.listing import Listing, files_left_out
from kdkit_vision.readers.arrays import list_arrays
from kdkit_vision.readers.folders import list_folders
from kdkit_vision.readers.tables import (
    TABLE_EXTENSIONS,
    SeveralLabels,
    has_label_column,
    is_table,
    list_table,
    listed_splits,
)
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
        file_column: str | None = None
        """The table's column that names the images, if that is not plain from its name."""
        labels: list[str] | None = None
        """The table's columns that hold the targets, if that is not plain from their names."""
        separator: Annotated[str, Field(min_length=1)] | None = None
        """What parts several labels in one cell. By default `;`, `|` or `,`."""

    def list_images(self, task_kind: str) -> Listing:
        options = self.options
        if options.separator and task_kind != "labels":
            kdkit.refuse_idle_option("data.separator has no effect without `task: multilabel`")
        listing = _list(options.path, task_kind, options.table, options.labels, options.separator, options.file_column)
        return listing.with_unlabelled(_list(options.unlabelled, None)) if options.unlabelled else listing

    @classmethod
    def recipe_for(cls, path: Path) -> dict[str, Any] | None:
        try:
            kind, listing = "classes", _list(path, "classes")
        except SeveralLabels:
            kind, listing = "labels", _list(path, "labels")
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
            kdkit.encode_targets(listing.targets, kind, listing.classes, listing.origin)
            return recipe | ({"task": "multilabel"} if kind == "labels" else {})
        return {"extends": "mlckd_small", "data": {"use": "images", "path": path.as_posix()}}


def _list(
    path: Path,
    task_kind: str | None,
    table: str | None = None,
    labels: list[str] | None = None,
    separator: str | None = None,
    file_column: str | None = None,
) -> Listing:
    """Without `task_kind`, labels are not looked for."""

    def refuse_table_options() -> None:
        for key, value in {
            "table": table,
            "labels": labels,
            "separator": separator,
            "file_column": file_column,
        }.items():
            if value:
                kdkit.refuse_idle_option(f"data.{key} has no effect, since {path} holds no table of labels")

    if path.suffix.lower() == ".npz":
        refuse_table_options()
        return list_arrays(path)
    if path.is_file() and path.suffix.lower() in TABLE_EXTENSIONS:
        return list_table(None, path, task_kind, labels, separator, file_column)
    if not (path.is_dir() or kdkit.is_archive(path)):
        raise kdkit.KdkitError(f"{path} is none of a folder, a tar, a zip, a table (.csv, .tsv or .txt) and an .npz")
    tree = kdkit.FileTree(path)
    tables = [name for name in tree.names if name.count("/") <= 1 and is_table(name)]
    tables = [name for name in tables if not name.lower().endswith(".txt")] or tables
    if table and table not in tree.names:
        raise kdkit.KdkitError(f"{path} has no table '{table}'; {kdkit.suggest(table, tables)}")
    if (
        tables
        and not (table or labels or file_column)
        and task_kind not in ("labels", "quantities")
        and not any(has_label_column(tree, n) for n in tables)
        and (by_folder := _class_folders(tree, tables))
    ):
        return by_folder
    if table or (tables and task_kind):
        return list_table(tree, [table] if table else tables, task_kind, labels, separator, file_column)
    refuse_table_options()
    return list_folders(tree, labelled=task_kind is not None)


def _class_folders(tree: kdkit.FileTree, tables: list[str]) -> Listing | None:
    """A table without a `label` column, such as a list of licences, does not override them. It may give the splits."""
    try:
        listing = list_folders(tree, labelled=True)
    except kdkit.KdkitError:
        return None
    if len(classes := listing.classes or []) < 2 or all(re.search(r"(?i)(part|batch)[ _-]?\d+$", c) for c in classes):
        return None
    listed = listed_splits(tree, tables)
    splits = [listed.get(name, [split])[0] for name, split in zip(listing.ids, listing.splits, strict=True)]
    note = f"The classes are the folders. To take them from {kdkit.first_few(tables)}, name a column with data.labels."
    unused = files_left_out(tree, listing.ids, {table for _, table in listed.values()})
    return replace(listing, splits=splits, left_out=(note, *unused))
