"""Did it help?"""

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
    against = f"The student scores {scored}, {difference.mean:+.4f} against the same student alone"
    if difference.interval is None:
        return f"{against}. One seed cannot say whether that is noise; `kdkit sweep` runs several."
    beyond_noise = "It helped." if difference.mean > 0 else "It did harm."
    answer = beyond_noise if difference.is_beyond_noise else "No measurable gain."
    low, high = difference.interval
    return f"{answer} {against} (95% interval over samples, for this one seed: {low:+.4f} to {high:+.4f})."
