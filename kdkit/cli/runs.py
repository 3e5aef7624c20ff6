"""Commands that run a recipe or look at a run."""

from pathlib import Path
from typing import Annotated

from typer import Option

import kdkit
from kdkit.cli import tables
from kdkit.cli.arguments import Json, Overrides, Plugins, Recipe, Run, Trust
from kdkit.launchers import launch
from kdkit.progress import say


def run(
    recipe: Recipe,
    overrides: Overrides = None,
    out: Annotated[Path | None, Option(help="The run folder; by default runs/<name>-<hash>.")] = None,
    as_json: Json = False,
) -> None:
    """Train, distil, evaluate and deploy. The same command again resumes."""
    try:
        result = kdkit.run(recipe, overrides or [], out)
    except KeyboardInterrupt:
        say("Interrupted. The same command resumes from here.")
        raise SystemExit(130) from None
    if not ((launched := launch()) and launched.rank):
        tables.show(result, as_json, tables.print_result)


def check(recipe: Recipe, overrides: Overrides = None, as_json: Json = False) -> None:
    """Try one batch through everything; print sizes, time and disk."""
    tables.show(kdkit.check(recipe, overrides or []), as_json, tables.print_check)


def evaluate(
    run: Run,
    overrides: Overrides = None,
    split: Annotated[list[str] | None, Option(help="train, val or test; by default the last two.")] = None,
    model: Annotated[list[str] | None, Option(help="student, baseline, teachers/NAME or initial.")] = None,
    data: Annotated[list[Path] | None, Option(help="Other data in place of data.path; may be repeated.")] = None,
    robustness: Annotated[bool, Option("--robustness", help="Also score every model on disturbed inputs.")] = False,
    plugins: Plugins = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Score a run's models on its own data, or on other data."""
    report = kdkit.evaluate(
        run, overrides or [], split or [], model or [], plugins or [], trust, data or [], robustness
    )
    tables.show(report, as_json, tables.print_scores)
