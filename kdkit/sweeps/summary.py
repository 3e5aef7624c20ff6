"""Each variant's mean, spread, and paired difference from its baseline."""

from collections import defaultdict
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np

from kdkit.report.record import RunRecord
from kdkit.report.statistics import paired_difference
from kdkit.report.verdict import verdict_over_seeds
from kdkit.sweeps.definition import Definition, Trial

type Outcomes = list[tuple[Trial, dict[str, str]]]
"""Each has a `run` or an `error`."""

type Runs = dict[int, list[RunRecord]]
"""By seed: one for each fold."""


def summarise(definition: Definition, outcomes: Outcomes) -> dict[str, Any]:
    runs: dict[str, Runs] = {trial.variant: defaultdict(list) for trial, _ in outcomes}
    for trial, outcome in outcomes:
        if "run" in outcome:
            runs[trial.variant][trial.seed].append(RunRecord(Path(outcome["run"])))
    # A seed that lacks a fold would be scored on other samples than the rest.
    runs = {
        name: {seed: folds for seed, folds in own.items() if len(folds) == (definition.folds or 1)}
        for name, own in runs.items()
    }
    records = [record for own in runs.values() for folds in own.values() for record in folds]
    failed = [{"trial": str(trial), "error": outcome["error"]} for trial, outcome in outcomes if "error" in outcome]
    if not records:
        return {"variants": [], "winner": None, "failed": failed}
    split = "test" if all(record.split == "test" for record in records) else "val"
    rows = [_row(name, own, runs.get(definition.baseline or ""), split) for name, own in runs.items() if own]
    for row in rows:
        row["robustness"] = _robustness(runs[row["variant"]]) if definition.robustness else {}
    caveats = [caveat for record in records for caveat in record.result["data"]["caveats"]]
    if len({_exam_paper(folds, split) for own in runs.values() for folds in own.values()}) > 1:
        caveats.append("The variants were scored on different samples, so their scores may not compare.")
    return {
        "metric": records[0].metric,
        "split": split,
        "baseline": definition.baseline,
        "synthetic": any(record.result["data"]["synthetic"] for record in records),
        "caveats": list(dict.fromkeys(caveats)),
        "variants": rows,
        "winner": max(rows, key=lambda row: row["val"]["mean"])["variant"],
        "failed": failed,
    }


def _row(name: str, own: Runs, baseline: Runs | None, split: str) -> dict[str, Any]:
    first = next(iter(own.values()))[0]
    row: dict[str, Any] = {"variant": name, "parameters": first.result["student"]["parameters"]}
    row |= {s: _spread([_score(folds, "student", s) for folds in own.values()]) for s in dict.fromkeys(["val", split])}
    row["teachers"] = {
        teacher: mean(_score(folds, f"teachers/{teacher}", split) for folds in own.values())
        for teacher in first.teacher_scores(split)
    }
    others, model = (own, "baseline") if baseline is None else (baseline, "student")
    seeds = [seed for seed in own if seed in others]
    if seeds and own is not baseline and (baseline is not None or first.result["distilled"]):
        differences = [_differences(own[seed], others[seed], model, split) for seed in seeds]
        if len({len(each) for each in differences}) > 1:
            differences = [each.mean(keepdims=True) for each in differences]
        over = [what for what, count in (("samples", len(differences[0])), ("seeds", len(seeds))) if count > 1]
        difference = paired_difference(np.array(differences))
        row |= {
            "difference": difference.as_json() | {"over": over},
            "verdict": verdict_over_seeds(difference, len(seeds)),
        }
    return row | {"runs": [str(record.folder.path) for folds in own.values() for record in folds]}


def _robustness(own: Runs) -> dict[str, float]:
    found = [record.result["robustness"] for folds in own.values() for record in folds]
    return {
        f"{kind} {level:g}": mean(curves[kind]["scores"]["student"][position] for curves in found)
        for kind, curve in found[0].items()
        for position, level in enumerate(curve["levels"])
        if position
    }


def _exam_paper(folds: list[RunRecord], split: str) -> tuple[bytes, ...]:
    """Equal for runs that were scored on the same samples and labels."""
    return tuple(record.samples(split).get(key, np.empty(0)).tobytes() for record in folds for key in ("id", "target"))


def _spread(scores: list[float]) -> dict[str, Any]:
    return {"mean": mean(scores), "sd": stdev(scores) if len(scores) > 1 else None, "seeds": scores}


def _score(folds: list[RunRecord], model: str, split: str) -> float:
    sizes = [record.result["data"][split] for record in folds]
    return float(np.average([record.score(model, split) or 0.0 for record in folds], weights=sizes))


def _differences(ours: list[RunRecord], theirs: list[RunRecord], model: str, split: str) -> np.ndarray:
    """For each sample if both were scored on the same ones, and otherwise for all together."""
    each = []
    for one, other in zip(ours, theirs, strict=True):
        mine, alone = one.answers("student", split).get("score"), other.answers(model, split).get("score")
        if mine is None or alone is None or _exam_paper([one], split) != _exam_paper([other], split):
            return np.array([_score(ours, "student", split) - _score(theirs, model, split)])
        each.append(mine - alone)
    return np.concatenate(each)
