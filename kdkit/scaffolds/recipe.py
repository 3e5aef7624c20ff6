"""A recipe to start from. Each data source says whether the data is its kind, and what suits it."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from kdkit.errors import KdkitError
from kdkit.files import write_text
from kdkit.registry import Registry


def write_recipe(data: Path, out: Path) -> None:
    if out.exists():
        raise KdkitError(f"{out} already exists; choose another --out")
    write_text(out, _as_yaml(fitting_recipe(data)))


def fitting_recipe(data: Path) -> dict[str, Any]:
    if not data.exists():
        raise KdkitError(f"{data} does not exist")
    offers, refusals = list[dict[str, Any]](), []
    for name, source in Registry().components("data").items():
        try:
            offers += filter(None, [source.recipe_for(data)])
        except KdkitError as error:
            refusals.append(f"as `{name}`: {error}")
    if not offers:
        raise KdkitError("\n  ".join([f"no data source can read {data}:", *refusals]))
    # Annotated images are also plain images, so a source that finds labels knows better than one that finds none.
    return max(offers, key=lambda offer: offer.get("baseline", False))


def _as_yaml(recipe: dict[str, Any]) -> str:
    """A line for each block and each teacher."""
    lines = ["# A starting point. docs/reference.md has every key, and `kdkit schema` gives an editor completion."]
    for key, block in recipe.items():
        teachers = [f"\n  {name}: {_inline(teacher)}" for name, teacher in block.items()] if key == "teachers" else []
        lines.append(f"{key}:" + ("".join(teachers) or f" {_inline(block)}"))
    return "\n".join(lines) + "\n"


def _inline(value: Any) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = True, 4096
    yaml.dump({"key": value}, text)
    return text.getvalue().strip().removeprefix("{key: ").removesuffix("}")
