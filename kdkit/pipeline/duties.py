"""A helper's side of each piece of shared work; see `crew.py`."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from kdkit import progress
from kdkit.errors import KdkitError
from kdkit.files import read_json
from kdkit.maths import ranks
from kdkit.pipeline import jobs
from kdkit.pipeline.assessment import score_frozen, score_student
from kdkit.pipeline.crew import READY, Crew, compare, join_group
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.trained import fit_job
from kdkit.recipe.validation import load_recipe
from kdkit.store.entries import Store
from kdkit.training.checkpoint import Checkpoint
from kdkit.training.tally import NotFinite


def _train(plan: Plan, remake: list[Any], checkpoint: Path) -> None:
    job = getattr(jobs, remake[0])(plan, *remake[1:])
    try:
        fit_job(job, job.make_trainer(), Checkpoint(checkpoint), lambda _: None)
    except NotFinite as fault:
        raise KdkitError(f"training {job.label}: not finite: {fault}") from None


_DUTIES: dict[str, Callable[..., object]] = {
    "meet": compare,
    "train": _train,
    "score_frozen": score_frozen,
    "score_student": score_student,
}


def serve(make_plan: Callable[[], Plan]) -> dict[str, Any]:
    """Until the first process sends the run's result. The plan waits for a first duty, so that its data is stored."""
    plan = cache(make_plan)
    with progress.muted(), ranks.sharing():
        while isinstance(order := ranks.from_first(), list):
            _DUTIES[order[0]](plan(), *order[1:])
    return dict(order)


def _exit_with_the_first_process() -> None:
    os.read(sys.stdin.fileno(), 1)  # it writes nothing, so this ends when it does
    os._exit(2)


def _help(folder: Path, rank: int, size: int) -> None:
    threading.Thread(target=_exit_with_the_first_process, daemon=True).start()
    with progress.muted():
        plan = Plan(load_recipe(read_json(folder / "recipe.json")), Store())
    os.write(sys.stdout.fileno(), b"\n" + READY)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe from here on
    with Crew():
        join_group((folder / "meeting").as_uri(), rank, size)
        serve(lambda: plan)


if __name__ == "__main__":
    try:
        _help(Path(sys.argv[1]), *map(int, sys.argv[2:]))
    except (KdkitError, KeyboardInterrupt) as error:
        sys.exit(f"rank {sys.argv[2]}: {error}" if str(error) else 130)
