"""Commands that make a bundle or use one."""

from typing import Annotated

from typer import Argument, Option

import kdkit
from kdkit.cli import tables
from kdkit.cli.arguments import BoardPython, Bundle, Host, Json, Overrides, Plugins, Run, SshOptions, Trust
from kdkit.edge import commands

_HELP = commands.STREAM_HELP
Extras = Annotated[list[str] | None, Option("--with", metavar="KEY=JSON", help=commands.WITH_HELP)]
Estimator = Annotated[str | None, Option(help=_HELP["estimator"])]
Mirror = Annotated[bool, Option("--mirror", help=_HELP["mirror"])]


def deploy(
    run: Run,
    to: Annotated[str, Option(help="A deployer, or one of the run's bundles such as deploy/tensorrt-2.")],
    overrides: Overrides = None,
    host: Host = None,
    ssh_option: SshOptions = None,
    python: BoardPython = "python3",
    model: Annotated[str | None, Option(help="student, which is the default, baseline or teachers/NAME.")] = None,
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
    extras: Extras = None,
    draw: Annotated[str | None, Option(metavar="FOLDER", help=commands.DRAW_HELP)] = None,
    estimator: Estimator = None,
    mirror: Mirror = False,
    as_json: Json = False,
) -> None:
    """Predict for the samples in files."""
    commands.run_predict(str(bundle), files, as_json, extras or [], draw, estimator, mirror)


def stream(
    bundle: Bundle,
    source: Annotated[str, Argument(help=_HELP["source"])],
    threshold: Annotated[float | None, Option(help=_HELP["threshold"])] = None,
    fps: Annotated[float | None, Option(help=_HELP["fps"])] = None,
    live: Annotated[bool, Option("--live", help=_HELP["live"])] = False,
    subtitles: Annotated[str | None, Option(metavar="FILE", help=_HELP["subtitles"])] = None,
    video: Annotated[str | None, Option(metavar="FILE", help=_HELP["video"])] = None,
    extras: Extras = None,
    estimator: Estimator = None,
    mirror: Mirror = False,
    as_json: Json = False,
) -> None:
    """Print glosses as they are signed, with their times and confidence."""
    reading = {"fps": fps, "live": live, "estimator": estimator, "mirror": mirror}
    outputs = {"subtitles": subtitles, "video": video}
    commands.run_stream(str(bundle), source, as_json, extras or [], threshold=threshold, **reading, **outputs)


def bench(
    bundle: Bundle,
    seconds: Annotated[float, Option(help="How long to time for.")] = 3.0,
    minutes: Annotated[float | None, Option(help="A soak test of this length, which shows throttling.")] = None,
    as_json: Json = False,
) -> None:
    """Time a bundle's preparation, inference and post-processing."""
    commands.run_bench(str(bundle), seconds, minutes, as_json)
