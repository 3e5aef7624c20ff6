"""Did it help?"""

import json
import re
import shlex
from collections.abc import Sequence

import numpy as np

from kdkit.report.record import RunRecord
from kdkit.report.statistics import Difference, paired_difference

_LIVE = re.compile(r"<python>:\w+")


def gain(run: RunRecord) -> Difference | None:
    """Of the student over the baseline, on the split that is reported."""
    return None if (differences := _differences(run)) is None else paired_difference(differences[None])


def _differences(run: RunRecord) -> np.ndarray | None:
    """For each sample or, if the task keeps no such scores, for all together."""
    ours, theirs = run.score("student", run.split), run.score("baseline", run.split)
    if ours is None or theirs is None or not run.result["distilled"]:
        return None
    each = [run.answers(model, run.split).get("score") for model in ("student", "baseline")]
    return np.array([ours - theirs]) if each[0] is None or each[1] is None else each[0] - each[1]


def verdict(run: RunRecord) -> str:
    scored = f"{run.metric} {run.score('student', run.split):.4f} on {run.split} data"
    if (difference := gain(run)) is None:
        advice = " `baseline: true` would show whether the teachers helped." if run.result["distilled"] else ""
        return f"The student scores {scored}.{advice}"
    noise = (
        ""
        if difference.interval is None
        else " (95% interval over samples: {:+.4f} to {:+.4f})".format(*difference.interval)
    )
    more = f"run: {shlex.join(['kdkit', 'sweep', run.folder.recipe.as_posix()])}"
    if _LIVE.search(json.dumps(run.recipe)):  # its models and data are gone with their process
        more = "call `kdkit.distill` again with two other values of `seed`, and run: kdkit report RUN RUN RUN"
    return (
        f"One seed cannot show whether the teachers helped. With this one, the student scores {scored}, "
        f"{difference.mean:+.4f} against the same student alone{noise}. For a verdict over three seeds, {more}"
    )


def verdict_over_runs(runs: Sequence[RunRecord]) -> str | None:
    """None unless they have baselines, and differ in their seeds alone."""
    recipes = {_LIVE.sub("", json.dumps(run.recipe | {"seed": None, "name": None})) for run in runs}
    samples = {run.samples(run.split)["id"].tobytes() for run in runs}
    each = [differences for run in runs if (differences := _differences(run)) is not None]
    if not (len(recipes) == len(samples) == 1 < len({run.result["seed"] for run in runs}) == len(runs) == len(each)):
        return None
    difference = paired_difference(np.array(each))
    return (
        f"Over these {len(runs)} seeds, the gain is {difference.mean:+.4f}. {verdict_over_seeds(difference, len(runs))}"
    )


def verdict_over_seeds(difference: Difference, seeds: int) -> str:
    if seeds < 2:
        return "One seed cannot show whether it helped."
    if difference.is_gain:
        return f"It helped. (One-sided p = {difference.p_value:.2g}.)"
    return "It did harm." if difference.is_loss else "No measurable gain."
