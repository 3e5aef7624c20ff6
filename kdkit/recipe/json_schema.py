"""A JSON Schema of recipes, for editors' completion."""

from typing import Any

from pydantic.json_schema import models_json_schema

from kdkit.recipe.slots import PARTS, SLOTS, RunSlot
from kdkit.registry import KINDS, Registry


def recipe_schema(registry: Registry) -> dict[str, Any]:
    """No key is required, since a recipe may leave any of them to its parent."""
    components = {kind: registry.components(kind) for kind in KINDS}
    models: list[Any] = [
        RunSlot,
        *SLOTS.values(),
        *(c.Options for found in components.values() for c in found.values()),
    ]
    references, schema = models_json_schema([(model, "validation") for model in dict.fromkeys(models)])
    definitions = schema["$defs"]

    def keys_of(model: Any) -> dict[str, Any]:
        return dict(definitions[references[model, "validation"]["$ref"].rpartition("/")[2]]["properties"])

    def block(kind: str) -> dict[str, Any]:
        return {"$ref": f"#/$defs/{kind}-block"}

    for kind, found in components.items():
        shared = keys_of(SLOTS[kind]) | {part: block(part) for part in PARTS.get(kind, ())} | {"use": True}
        definitions[f"{kind}-block"] = {
            "anyOf": [{"enum": [*found, None]}, {"type": "object", "properties": {"use": {"enum": list(found)}}}],
            "allOf": [
                {
                    "if": {"type": "object", "required": ["use"], "properties": {"use": {"const": name}}},
                    "then": {"properties": shared | keys_of(component.Options), "additionalProperties": False},
                }
                for name, component in found.items()
            ],
        }
    properties = keys_of(RunSlot) | {kind: block(kind) for kind in ("data", "task", "student")}
    properties["extends"] = {"type": "string", "description": "A parent recipe: a path from this one, or a name."}
    properties["teachers"] = {"type": ["object", "null"], "additionalProperties": block("teachers")}
    for kind in ("logits", "features", "deploy"):
        properties[kind] = {"anyOf": [block(kind), {"type": "array", "items": block(kind)}]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "kdkit recipe",
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
        "$defs": definitions,
    }
