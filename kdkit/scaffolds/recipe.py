"""A recipe to start from. Each data source says whether the data is its kind, and what suits it."""

import io
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml import YAML

from kdkit.edge.images import IMAGE_EXTENSIONS
from kdkit.errors import KdkitError, first_few
from kdkit.file_trees import FileTree, is_archive
from kdkit.files import write_text
from kdkit.interfaces.data_source import DataSource
from kdkit.pipeline.data import Data
from kdkit.progress import muted
from kdkit.recipe.validation import load_recipe
from kdkit.registry import Registry
from kdkit.store.entries import Store
from kdkit.text_tables import split_named

_LISTS = (".csv", ".tsv", ".txt")
_ANNOTATIONS = (".json", ".jsonl", ".ndjson", ".geojson", ".xml", ".yaml", ".yml", ".mat", ".h5", ".pkl", ".npy")
_SHEETS = (".xlsx", ".xls", ".ods", ".parquet")
_PAPERWORK = r"read_?me|licen[cs]e|copying|copyright|citation|credits|attribution|authors|changelog|requirements"


def write_recipe(data: Path, out: Path) -> None:
    if out.exists():
        raise KdkitError(f"{out} already exists; choose another --out")
    recipe, refusals = _best_offer(data)
    try:
        opened = _open(recipe)
    except KdkitError as error:  # the cure may be a key in the recipe, so there must be one to edit
        write_text(out, _as_yaml(recipe, []))
        raise KdkitError(f"{out} is written, but cannot run yet: {error}") from None
    if unread := _annotations_beside_folders(data, opened.spec.classes):
        goal = f"If the classes are the folders {first_few(opened.spec.classes, 3)}"
        raise _labels_unread(data, unread, refusals, goal, recipe)
    write_text(out, _as_yaml(recipe, _what_is_found(opened)))


def fitting_recipe(data: Path) -> dict[str, Any]:
    return _best_offer(data)[0]


def _best_offer(data: Path) -> tuple[dict[str, Any], list[str]]:
    """A recipe, and why other sources offer none."""
    if not data.exists():
        raise KdkitError(f"{data} does not exist")
    offers, refusals, sources = dict[str, dict[str, Any]](), [], Registry().components("data")
    for name, source in sources.items():
        try:
            with muted():  # what a source says of data that is not its kind would mislead
                if offer := source.recipe_for(data):
                    offers[name] = offer
        except KdkitError as error:
            refusals.append(f"as `{name}`: {error}".replace("\n", "\n  "))
    if not offers:
        raise KdkitError("\n  ".join([f"no data source can read {data}:", *refusals]))

    def knowledge(name: str) -> tuple[bool, bool]:
        """Annotated images are also plain images, and any folders pass for classes. Finding more is knowing better."""
        return offers[name].get("baseline", False), sources[name].default_task != DataSource.default_task

    best = offers[max(offers, key=knowledge)]
    if not best.get("baseline") and (unread := _label_like_files(data)):
        raise _labels_unread(data, unread, refusals, "To learn without labels all the same", best)
    return best, refusals


def _labels_unread(data: Path, files: list[str], refusals: list[str], goal: str, recipe: dict[str, Any]) -> KdkitError:
    heading = f"{data} has files that look like labels, and no data source reads them: {first_few(files)}"
    return KdkitError("\n  ".join([heading, *refusals, f"{goal}, use this recipe: {_inline(recipe)}"]))


def _annotations_beside_folders(data: Path, classes: Sequence[str]) -> list[str]:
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

    return [name for name in _label_like_files(data) if annotates(PurePosixPath(name))]


def _label_like_files(data: Path) -> list[str]:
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
    content = read()
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    lines = [line for line in text.splitlines() if line.strip()]
    return not all(map(_only_names_an_image, lines[1:] or lines))  # the first may be a header


def _only_names_an_image(line: str) -> bool:
    cells = [
        cell for cell in (cell.strip(' "') for cell in re.split(r"[,;\t|]", line)) if cell and not split_named(cell)
    ]
    return len(cells) == 1 and cells[0].lower().endswith(IMAGE_EXTENSIONS)


def _open(recipe: dict[str, Any]) -> Data:
    """As a run would, for which the store keeps what is decoded. The teachers' libraries need not be installed."""
    alone = ["teachers=null", "logits=null", "features=null", "deploy=null", "task.weight=1"]
    checked = load_recipe(recipe, alone)
    return Data(checked.data, Store(), checked.task.component)


def _what_is_found(data: Data) -> list[str]:
    summary: dict[str, Any] = data.summary()
    splits = ", ".join(f"{len(rows)} {split}" for split, rows in data.rows.items())
    lines = [f"Found {len(data.source.samples.ids)} samples{'' if data.has_labels else ' without labels'}: {splits}."]
    if data.has_labels and summary["unlabelled"]:
        lines.append(f"Training samples without a label: {summary['unlabelled']}.")
    if data.duplicates:
        lines.append(f"Not scored, being copies of training samples: {first_few(data.duplicates)}.")
    return lines + summary["caveats"]


def _as_yaml(recipe: dict[str, Any], remarks: list[str]) -> str:
    """A line for each block and each teacher."""
    lines = ["# A starting point. docs/reference.md has every key, and `kdkit schema` gives an editor completion."]
    lines += ["# " + "".join(c if c.isprintable() else " " for c in remark) for remark in remarks]
    for key, block in recipe.items():
        teachers = [f"\n  {name}: {_inline(teacher)}" for name, teacher in block.items()] if key == "teachers" else []
        lines.append(f"{key}:" + ("".join(teachers) or f" {_inline(block)}"))
    return "\n".join(lines) + "\n"


def _inline(value: Any) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = True, 4096
    yaml.dump({"key": value}, text)
    return text.getvalue().strip().removeprefix("{key: ").removesuffix("}")
