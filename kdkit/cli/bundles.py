"""Commands that make a bundle or use one."""

from typing import Annotated

from typer import Argument, Option

import kdkit
from kdkit.cli import tables
from kdkit.cli.arguments import BoardPython, Bundle, Host, Json, Overrides, Plugins, Run, SshOptions, Trust
from kdkit.edge import commands


def deploy(
    run: Run,
    to: Annotated[str, Option(help="A deployer, or one of the run's bundles such as deploy/tensorrt-2.")],
    overrides: Overrides = None,
    host: Host = None,
    ssh_option: SshOptions = None,
    python: BoardPython = "python3",
    model: Annotated[str, Option(help="student, baseline or teachers/NAME.")] = "student",
    plugins: Plugins = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Make one more bundle from a finished run. KEY=VALUE sets the deployer's options."""
    entry = kdkit.deploy(run, to, overrides or [], host, ssh_option or [], python, plugins or [], trust, model)
    tables.show(entry, as_json, lambda _: tables.print_bundles([entry], run))


def predict(
    bundle: Bundle,
    files: Annotated[list[str], Argument(metavar="FILE...")],
    extras: Annotated[list[str] | None, Option("--with", metavar="KEY=JSON", help=commands.WITH_HELP)] = None,
    draw: Annotated[str | None, Option(metavar="FOLDER", help=commands.DRAW_HELP)] = None,
    as_json: Json = False,
) -> None:
    """Predict for the samples in files."""
    commands.run_predict(str(bundle), files, as_json, extras or [], draw)


def bench(
    bundle: Bundle,
    seconds: Annotated[float, Option(help="How long to time for.")] = 3.0,
    minutes: Annotated[float | None, Option(help="A soak test of this length, which shows throttling.")] = None,
    as_json: Json = False,
) -> None:
    """Time a bundle's preparation, inference and post-processing."""
    commands.run_bench(str(bundle), seconds, minutes, as_json)
