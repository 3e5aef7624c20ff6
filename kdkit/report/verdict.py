"""Did it help?"""

import shlex

from kdkit.report.record import RunRecord
from kdkit.report.statistics import Difference, paired_difference


def gain(run: RunRecord) -> Difference | None:
    """Of the student over the baseline, on the split that is reported."""
    ours, theirs = run.score("student", run.split), run.score("baseline", run.split)
    if ours is None or theirs is None or not run.result["distilled"]:
        return None
    each = [run.answers(model, run.split).get("score") for model in ("student", "baseline")]
    return paired_difference([[ours - theirs]] if each[0] is None or each[1] is None else (each[0] - each[1])[None])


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
    return (
        f"One seed cannot show whether the teachers helped. With this one, the student scores {scored}, "
        f"{difference.mean:+.4f} against the same student alone{noise}. "
        f"For a verdict over three seeds, run: {shlex.join(['kdkit', 'sweep', run.folder.recipe.as_posix()])}"
    )


def verdict_over_seeds(difference: Difference, seeds: int) -> str:
    if seeds < 2:
        return "One seed cannot show whether it helped."
    if difference.is_gain:
        return f"It helped. (One-sided p = {difference.p_value:.2g}.)"
    return "It did harm." if difference.is_loss else "No measurable gain."
