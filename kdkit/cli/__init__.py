"""The `kdkit` command. Each command imports what it needs when it runs, so that `--help` answers at once."""

import io
import sys
from typing import Any

import typer

import kdkit
from kdkit.cli import authoring, bundles, comparing, discover, runs, store
from kdkit.edge.manifest import BundleError
from kdkit.errors import KdkitError

COMMANDS = {
    "run": runs.run,
    "check": runs.check,
    "eval": runs.evaluate,
    "sweep": comparing.sweep,
    "report": comparing.report,
    "deploy": bundles.deploy,
    "predict": bundles.predict,
    "stream": bundles.stream,
    "bench": bundles.bench,
    "plugins": discover.plugins,
    "layers": authoring.layers,
    "new": authoring.new,
    "schema": discover.schema,
    "store": store.store,
}


def _version(wanted: bool) -> None:
    if wanted:
        print(kdkit.__version__)
        raise typer.Exit


def _root(
    _: bool = typer.Option(False, "--version", callback=_version, is_eager=True, help="Print the version."),
) -> None:
    """Distil several large teachers into one small student, and prove it on an edge runtime.

    Start with: kdkit run quickstart

    Plugins add commands, such as `kdkit data`; `kdkit plugins` lists them.
    """


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class name need not fit the terminal's encoding
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    commands: dict[Any, Any] = dict(COMMANDS)
    if arguments and arguments[0] not in COMMANDS and not arguments[0].startswith("-"):
        commands = discover.plugin_commands() | commands
    for name, function in commands.items():
        if isinstance(function, typer.Typer):
            app.add_typer(function, name=name)
        else:
            app.command(name)(function)
    try:
        app(arguments, prog_name="kdkit")
    except (KdkitError, BundleError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
