"""Finds files that look like labels, so that a new recipe never passes over them in silence."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from kdkit.edge.images import IMAGE_EXTENSIONS
from kdkit.file_trees import FileTree, is_archive
from kdkit.text_tables import split_named

_LISTS = (".csv", ".tsv", ".txt")
_ANNOTATIONS = (".json", ".jsonl", ".ndjson", ".geojson", ".xml", ".yaml", ".yml", ".mat", ".h5", ".pkl", ".npy")
_SHEETS = (".xlsx", ".xls", ".ods", ".parquet")
_PAPERWORK = r"read_?me|licen[cs]e|copying|copyright|citation|credits|attribution|authors|changelog|requirements"


def annotations_beside_folders(data: Path, classes: Sequence[str]) -> list[str]:
    """Files that annotate images whose folders were taken for classes, as VOC's JPEGImages would be."""
    if not classes or not (data.is_dir() or is_archive(data)):
        return []
    tree = FileTree(data)
    images = [PurePosixPath(name) for name in tree.names if name.lower().endswith(IMAGE_EXTENSIONS)]
    if not set(classes) <= {folder for image in images for folder in image.parts[:-1]}:
        return []
    stems, some = {image.stem for image in images}, [image.name.encode() for image in images[:: 1 + len(images) // 10]]

    def annotates(file: PurePosixPath) -> bool:
        if len(classes) > 1 and not set(classes).isdisjoint(file.parts):  # filed by class too, as ImageNet's boxes are
            return False
        content = tree.read(str(file)) if file.suffix.lower() in (".json", ".xml") else b""
        return file.stem in stems or any(name in content for name in some)

    return [name for name in label_like_files(data) if annotates(PurePosixPath(name))]


def label_like_files(data: Path) -> list[str]:
    if not (data.is_dir() or is_archive(data)):
        return [data.name] if data.suffix.lower() in _LISTS and _looks_like_labels(data.name, data.read_bytes) else []
    tree = FileTree(data)
    return [name for name in tree.names if _looks_like_labels(name, partial(tree.read, name))]


def _looks_like_labels(name: str, read: Callable[[], bytes]) -> bool:
    file = name.rpartition("/")[2].lower()
    if not file.endswith((*_LISTS, *_ANNOTATIONS, *_SHEETS)) or re.match(rf"({_PAPERWORK})s?([._-]|$)", file):
        return False
    if file.endswith((".yaml", ".yml")):  # but not a recipe that is kept beside its data
        return not re.search(rb"^(extends|student):", read(), re.MULTILINE)
    if not file.endswith(_LISTS):
        return True
    text = read().decode("utf-8-sig", errors="replace")
    lines = [line for line in text.splitlines() if line.strip()]
    return not all(map(_only_names_an_image, lines[1:] or lines))  # the first may be a header


def _only_names_an_image(line: str) -> bool:
    cells = [
        cell for cell in (cell.strip(' "') for cell in re.split(r"[,;\t|]", line)) if cell and not split_named(cell)
    ]
    return len(cells) == 1 and not re.match(r"\d+ ", cells[0]) and cells[0].lower().endswith(IMAGE_EXTENSIONS)
