"""Runs a sweep's trials, here or in further processes, and writes its table."""

import itertools
import json
import os
import re
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from kdkit.deployment.board import Board
from kdkit.errors import KdkitError
from kdkit.files import read_json, write_json
from kdkit.launchers import launch
from kdkit.pipeline.finished import evaluate
from kdkit.pipeline.flow import run_in
from kdkit.progress import say
from kdkit.store.entries import Store
from kdkit.store.fingerprint import fingerprint
from kdkit.sweeps.budget import choose_within_budget
from kdkit.sweeps.definition import Sweep, Trial
from kdkit.sweeps.outputs import write_csv, write_sweep_page
from kdkit.sweeps.summary import Outcomes, summarise
from kdkit.sweeps.workers import on_ray, on_this_machine

FORMAT = 1


def sweep(
    source: str | os.PathLike[str],
    overrides: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    host: str | None = None,
    ssh_options: Sequence[str] = (),
    python: str = "python3",
    ray: str | None = None,
) -> dict[str, Any]:
    """Runs a sweep file or a shipped sweep, or resumes it. Gives `sweep.json`; a failed run is listed in it."""
    if launch():
        raise KdkitError("a launcher's processes would each run the whole sweep; start one, with --jobs or --ray")
    plan = Sweep(os.fspath(source), overrides)
    folder = _own_folder(plan, out)
    if host and not plan.definition.budget:
        raise KdkitError("--host measures students for a `budget`, and this sweep has none")
    if host:
        Board(host, ssh_options, python).reach()
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    trials = plan.trials()

    def carry_out(number: int) -> dict[str, str]:
        say(f"[{number + 1}/{len(trials)}] {trials[number]}")
        order = _order(plan, trials[number], folder)
        outcome = worker(order, folder / "runs" / f"{number + 1}.log") if worker else _attempt(order)
        if "error" in outcome:
            say(f"{trials[number]} failed: {outcome['error']}")
        return outcome

    with ExitStack() as stack:
        worker = (
            on_this_machine(jobs, torch.get_num_threads(), torch.cuda.device_count()) if jobs and jobs > 1 else None
        )
        if ray:
            worker, jobs = stack.enter_context(on_ray(ray, jobs, Store().root))
        threads = ThreadPoolExecutor(jobs)
        stack.callback(threads.shutdown, wait=not ray, cancel_futures=True)  # on Ctrl-C, start no more
        found = list((threads.map if worker else map)(carry_out, range(len(trials))))
    outcomes: Outcomes = list(zip(trials, found, strict=True))
    table = {"format": FORMAT, "name": plan.name, "folder": str(folder), **summarise(plan.definition, outcomes)}
    table["trials"] = [plan.key(trial) for trial, outcome in outcomes if "run" in outcome]
    if plan.definition.budget:
        table["budget"] = choose_within_budget(plan.definition.budget, table, host, ssh_options, python)
    _keep_earlier_table(folder, table)
    write_json(folder / "sweep.json", table)
    write_csv(folder / "sweep.csv", table)
    write_sweep_page(folder / "sweep.html", table)
    return table


def _own_folder(plan: Sweep, out: str | os.PathLike[str] | None) -> Path:
    """A sweep may grow in its folder, by seeds or variants. It never replaces a table that has other results."""
    trials = set(map(plan.key, plan.trials()))

    def is_free(folder: Path) -> bool:
        if (table := folder / "sweep.json").is_file():
            return set(read_json(table).get("trials", [None])) <= trials
        return (folder / "runs").is_dir() or not (folder.is_file() or any(folder.glob("*")))

    if not out:
        stem = f"sweep-{plan.name}-{fingerprint(str(plan.recipe), plan.variants)[:8]}"
        return next(filter(is_free, (Path("runs", stem + f"-{n}" * (n > 1)) for n in itertools.count(1))))
    if not is_free(Path(out)):
        holds = "another sweep" if Path(out, "sweep.json").is_file() else "no sweep"
        raise KdkitError(f"{out} is not empty and holds {holds}; choose another --out")
    return Path(out)


def _keep_earlier_table(folder: Path, table: dict[str, Any]) -> None:
    """Only its runs show that the files which a factory reads have changed since the last time."""

    def runs(one: dict[str, Any]) -> set[str]:
        return {Path(run).name for row in one["variants"] for run in row["runs"]}

    if (file := folder / "sweep.json").is_file() and not runs(read_json(file)) <= runs(table):
        earlier = next(path for n in itertools.count(1) if not (path := folder / f"earlier-{n}").exists())
        earlier.mkdir()
        for kept in folder.glob("sweep.*"):
            kept.move_into(earlier)
        say(f"The last table had other runs, so it is kept in {earlier}.")


def _order(plan: Sweep, trial: Trial, folder: Path) -> dict[str, Any]:
    name = re.sub(r"\W+", "-", str(trial), flags=re.ASCII).strip("-")[-80:]
    overrides = [*trial.overrides, f"name={json.dumps(name)}"]
    return {
        "recipe": str(plan.recipe),
        "overrides": overrides,
        "under": str(folder / "runs"),
        "robustness": plan.definition.robustness,
    }


def _attempt(order: dict[str, Any]) -> dict[str, str]:
    try:
        result = run_in(Store(), order["recipe"], order["overrides"], None, Path(order["under"]))
        curves = result.get("robustness", {}).values()
        if order["robustness"] and not any("student" in curve["scores"] for curve in curves):
            evaluate(
                result["run"], models=["student", *["baseline"] * ("baseline" in result)], trust=True, robustness=True
            )
    except Exception as error:  # whatever one variant does, the others go on
        return {"error": str(error) if isinstance(error, KdkitError) else f"{type(error).__name__}: {error}"}
    return {"run": result["run"]}


if __name__ == "__main__":
    print("\n" + json.dumps(_attempt(json.loads(sys.argv[1]))))
