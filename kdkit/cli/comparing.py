"""Commands that say whether it helped."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import kdkit
from kdkit.cli import tables
from kdkit.cli.arguments import BoardPython, Host, Json, Overrides, Plugins, SshOptions


def sweep(
    file: Annotated[str, Argument(metavar="SWEEP", help="A YAML file or a shipped name: a sweep, or a recipe.")],
    overrides: Overrides = None,
    out: Annotated[Path | None, Option(help="The sweep's folder; by default runs/sweep-<name>-<hash>.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="How many runs at once.")] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run them on this Ray cluster; `auto` finds one.")
    ] = None,
    host: Host = None,
    ssh_option: SshOptions = None,
    python: BoardPython = "python3",
    as_json: Json = False,
) -> None:
    """Run variants over seeds, and compare them in one table. The same command again resumes."""
    from kdkit.report.page import as_text
    from kdkit.sweeps import outputs

    def render(table: dict[str, Any]) -> None:
        if table["variants"]:
            grid = outputs.as_grid(table)
            tables.print_table(grid.columns, (list(map(as_text, row)) for row in grid.rows))
        print(*outputs.remarks(table), outputs.conclusion(table), f"Saved in {table['folder']}", sep="\n")

    table = kdkit.sweep(file, overrides or [], out, jobs, host, ssh_option or [], python, ray)
    tables.show(table, as_json, render)
    if table["failed"]:
        raise Exit(1)


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...")], plugins: Plugins = None, as_json: Json = False
) -> None:
    """Write each run's report.html afresh, and print its verdict and diagnosis. Seeds of one recipe get one more."""
    from kdkit.report.verdict import verdict_over_runs

    def render(reports: list[dict[str, Any]]) -> None:
        for one in reports:
            print(one["page"])
            tables.print_verdict(one)
        if pooled := verdict_over_runs(list(map(kdkit.RunRecord, runs))):
            print(pooled)

    tables.show([kdkit.write_report(run, plugins or []) for run in runs], as_json, render)
