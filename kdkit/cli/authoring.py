"""Commands for someone who is writing a recipe or a plugin."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from kdkit.cli import tables
from kdkit.cli.arguments import Json, Overrides, Recipe


def layers(
    recipe: Recipe,
    overrides: Overrides = None,
    model: Annotated[list[str] | None, Option(help="student, or a teacher's name; by default all.")] = None,
    depth: Annotated[int, Option(min=1, help="How many levels of names to show. JSON has them all.")] = 2,
    as_json: Json = False,
) -> None:
    """List the layers that a strategy can read, with their shapes."""
    from kdkit.pipeline.layer_list import list_layers

    def render(listing: dict[str, Any]) -> None:
        for name, found in listing.items():
            print(name)
            shown = (row for row in found if row["name"].count(".") < depth or row["role"])
            rows = ([row["name"], row["kind"], row["role"], row["shape"], row["read_as"] or ""] for row in shown)
            tables.print_table(["layer", "kind", "role", "shape", "read as"], rows, words=5)

    tables.show(list_layers(recipe, overrides or [], model or []), as_json, render)


new = typer.Typer(help="Start a plugin or a recipe.", no_args_is_help=True, rich_markup_mode=None)


@new.command()
def plugin(
    folder: Annotated[Path, Argument(help="A new folder, whose name is the package's.")] = Path("my-plugin"),
) -> None:
    """Write an installable package with a strategy and its test."""
    from kdkit.scaffolds.plugin import write_plugin

    strategy = write_plugin(folder)
    print(
        f"Wrote {folder}. Next:\n  pip install -e {folder}\n  pytest {folder}\n  kdkit run quickstart logits={strategy}"
    )


@new.command()
def recipe(
    data: Annotated[Path, Option(help="The file or folder to learn from.")],
    out: Annotated[Path, Option(help="The file to write.")] = Path("recipe.yaml"),
) -> None:
    """Write a recipe that fits some data."""
    from kdkit.scaffolds.recipe import write_recipe

    write_recipe(data, out)
    print(f"{out.read_text(encoding='utf-8')}\nWrote {out}. Next:\n  kdkit check {out}\n  kdkit run {out}")
