"""Commands that show what is installed."""

import inspect
import json
from typing import Any

import typer

from kdkit.cli import tables
from kdkit.cli.arguments import Json, Plugins
from kdkit.recipe.document import shipped_recipes


def _registry(files: Plugins = None) -> Any:
    from kdkit.registry import Registry

    return Registry(files or [])


def plugin_commands() -> dict[Any, Any]:
    found = _registry().commands()
    return {(c.info.name if isinstance(c, typer.Typer) else c.__name__.replace("_", "-")): c for c in found}


def plugins(plugins: Plugins = None, as_json: Json = False) -> None:
    """List the components and recipes that can be named."""
    from kdkit.registry import KINDS

    registry = _registry(plugins)
    components = [
        {
            "key": kind,
            "use": name,
            "plugin": component.__module__.split(".")[0],
            "about": inspect.cleandoc(component.__doc__ or "").partition("\n")[0],
            "options": list(component.Options.model_fields),
        }
        for kind in KINDS
        for name, component in registry.components(kind).items()
    ]

    def render(listing: dict[str, Any]) -> None:
        columns = ["key", "use", "plugin", "about"]
        tables.print_table(columns, ([component[key] for key in columns] for component in components), words=4)
        print(f"Shipped recipes: {', '.join(listing['recipes'])}")
        print(f"Shipped sweeps: {', '.join(listing['sweeps'])}")
        if listing["commands"]:
            print(f"Commands from plugins: {', '.join(listing['commands'])}")
        for plugin, cause in listing["broken"].items():
            print(f"The plugin {plugin} failed to load: {cause}")

    found = {"components": components, "recipes": sorted(shipped_recipes()), "commands": list(plugin_commands())}
    tables.show(found | {"sweeps": sorted(shipped_recipes("sweep")), "broken": registry.broken}, as_json, render)


def schema(plugins: Plugins = None, as_json: Json = False) -> None:
    """Print the JSON Schema of recipes, for editors' completion."""
    from kdkit.recipe.json_schema import recipe_schema

    print(json.dumps(recipe_schema(_registry(plugins)), indent=2))
