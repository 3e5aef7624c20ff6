"""What `kdkit layers` shows."""

from collections.abc import Sequence
from typing import Any

from kdkit.errors import KdkitError, suggest
from kdkit.interfaces.values import OutputShape
from kdkit.pipeline.plan import STUDENT, Models
from kdkit.recipe.document import RecipeSource
from kdkit.recipe.validation import load_recipe
from kdkit.store.entries import Store


def list_layers(recipe: RecipeSource, overrides: Sequence[str], wanted: Sequence[str]) -> dict[str, Any]:
    """No strategy is built, so a recipe that names a wrong layer can still be looked at."""
    checked = load_recipe(recipe, overrides)
    names = {"student": STUDENT} | {f"teachers/{name}": name for name in checked.teachers}
    chosen = [name if name in names else f"teachers/{name}" for name in wanted] or list(names)
    for name in set(chosen) - set(names):
        raise KdkitError(f"--model: {suggest(name, names)}")
    profiles = Models(checked, Store()).profiles
    return {name: _rows(profiles[names[name]].shape) for name in chosen}


def _rows(shape: OutputShape) -> list[dict[str, Any]]:
    stages = {layer: f"stage {number}" for number, layer in enumerate(shape.stages, 1)}
    rows = [
        {
            "name": name,
            "kind": layer.kind,
            "role": stages.get(name, ""),
            "shape": list(layer.given),
            "read_as": list(layer.shape) if layer.channels_last else None,
        }
        for name, layer in shape.layers.items()
    ]
    own = {"role": "always given", "read_as": None}
    kinds = {name: "vector" if len(size) == 1 else "map" for name, size in shape.features.items()}
    return rows + [
        {"name": name, "kind": kinds[name], "shape": list(size), **own} for name, size in shape.features.items()
    ]
