"""Writes reference.md from the options themselves. A test fails if the page is out of date."""

import inspect
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from kdkit.recipe import slots
from kdkit.registry import KINDS, Registry
from kdkit.sweeps import definition

PAGE = Path(__file__).with_name("reference.md")


def option_table(model: type[BaseModel]) -> list[str]:
    schema, rows = model.model_json_schema(), []
    for key, field in model.model_fields.items():
        default = json.dumps(to_jsonable_python(field.default, fallback=str)).replace('"', "")
        if field.is_required():
            shown = "required"
        else:
            shown = "" if field.default_factory or isinstance(field.default, BaseModel) else f"`{default}`"
        choices = ", ".join(f"`{choice}`" for choice in _choices(schema["properties"][key]))
        about = " ".join(filter(None, [choices and f"{choices}.", " ".join((field.description or "").split())]))
        rows.append(f"| `{key}` | {shown} | {about} |")
    return ["| key | default | |", "|---|---|---|", *rows, ""] if rows else []


def _choices(schema: dict[str, Any]) -> list[Any]:
    inner = [*schema.get("anyOf", []), *filter(None, [schema.get("items")])]
    own = [schema["const"]] if "const" in schema else schema.get("enum", [])
    return own + [choice for part in inner for choice in _choices(part)]


def render() -> str:
    from kdkit_pose import warps
    from kdkit_skeleton import layouts, views
    from kdkit_vision import views as image_views

    lines = ["# Reference", "", "Every recipe key, generated from the code by `make reference`.", ""]
    blocks = {"Top level": slots.RunSlot, "`train`": slots.Distillation, "A ramp, in place of a `weight`": slots.Ramp}
    for title, model in blocks.items():
        lines += [f"## {title}", "", *option_table(model)]
    registry, described = Registry(), set()
    for kind in KINDS:
        shared = option_table(slots.SLOTS[kind])
        lines += [f"## `{kind}`", "", *(["Beside any component's own keys:", "", *shared] if shared else [])]
        if kind == "teachers":
            own_views = option_table(slots.TeacherTraining)[-2]
            lines += ["Its `train` block has the keys of the top-level one, but for:", "", *shared[:2], own_views, ""]
        if parts := slots.PARTS.get(kind):
            lines += [f"It also takes its own {' and '.join(f'`{part}`' for part in parts)} block.", ""]
        components = registry.components(kind)
        if repeated := [name for name, component in components.items() if (name, component.__doc__) in described]:
            lines += [f"As above: {', '.join(f'`{name}`' for name in repeated)}.", ""]
        for name in sorted(set(components) - set(repeated)):
            component = components[name]
            lines += [f"### `{name}`", "", inspect.cleandoc(component.__doc__), "", *option_table(component.Options)]
            described.add((name, component.__doc__))
        if kind == "data":
            for of, augment in (("clips", views.Augment), ("images", image_views.Augment), ("poses", warps.Augment)):
                lines += [f"### `augment` of {of}", "", str(augment.__doc__), "", *option_table(augment)]
            lines += ["### A `layout` of your own", "", *option_table(layouts.Layout)]
    lines += ["## A sweep file", "", *option_table(definition.Definition)]
    lines += ["### `budget`", "", *option_table(definition.Budget)]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
