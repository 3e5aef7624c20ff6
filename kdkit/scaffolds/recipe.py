"""A recipe to start from. Each data source says whether the data is its kind, and what suits it."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from kdkit.errors import KdkitError, first_few
from kdkit.files import write_text
from kdkit.interfaces.data_source import DataSource
from kdkit.pipeline.data import Data
from kdkit.progress import muted
from kdkit.recipe.validation import load_recipe
from kdkit.registry import Registry
from kdkit.scaffolds.unread_labels import annotations_beside_folders, label_like_files
from kdkit.store.entries import Store


def write_recipe(data: Path, out: Path) -> None:
    if out.exists():
        raise KdkitError(f"{out} already exists; choose another --out")
    recipe, refusals = _best_offer(data)
    try:
        opened = _open(recipe)
    except KdkitError as error:  # the cure may be a key in the recipe, so there must be one to edit
        write_text(out, _as_yaml(recipe, []))
        raise KdkitError(f"{out} is written, but cannot run yet: {error}") from None
    if unread := annotations_beside_folders(data, opened.spec.classes):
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
    if not best.get("baseline") and (unread := label_like_files(data)):
        raise _labels_unread(data, unread, refusals, "To learn without labels all the same", best)
    return best, refusals


def _labels_unread(data: Path, files: list[str], refusals: list[str], goal: str, recipe: dict[str, Any]) -> KdkitError:
    heading = f"{data} has files that look like labels, and no data source reads them: {first_few(files)}"
    return KdkitError("\n  ".join([heading, *refusals, f"{goal}, use this recipe: {_inline(recipe)}"]))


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
