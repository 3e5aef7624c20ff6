"""Each variant's mean, spread, and paired difference from its baseline."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np

from kdkit.report.record import RunRecord
from kdkit.report.statistics import paired_difference
from kdkit.sweeps.definition import Definition, Trial

Outcomes = list[tuple[Trial, dict[str, str]]]
"""Each has a `run` or an `error`."""

Runs = dict[int, list[RunRecord]]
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
    metric, split = records[0].metric, "test" if all(record.split == "test" for record in records) else "val"
    rows = [_row(name, own, runs.get(definition.baseline or ""), split) for name, own in runs.items() if own]
    comparable = [row for row in rows if row["metric"] == metric]
    return {
        "metric": metric,
        "split": split,
        "baseline": definition.baseline,
        "synthetic": records[0].result["data"]["synthetic"],
        "caveats": list(dict.fromkeys(caveat for record in records for caveat in record.result["data"]["caveats"])),
        "variants": rows,
        "teachers": {name: score for record in records[::-1] for name, score in record.teacher_scores(split).items()},
        "winner": max(comparable, key=lambda row: row["val"]["mean"])["variant"],
        "failed": failed,
    }


def _row(name: str, own: Runs, baseline: Runs | None, split: str) -> dict[str, Any]:
    first = next(iter(own.values()))[0]
    row: dict[str, Any] = {"variant": name, "metric": first.metric, "parameters": first.result["student"]["parameters"]}
    row |= {s: _spread([_score(folds, "student", s) for folds in own.values()]) for s in dict.fromkeys(["val", split])}
    others, model = (own, "baseline") if baseline is None else (baseline, "student")
    seeds = [seed for seed in own if seed in others]
    if seeds and own is not baseline:
        differences = [_differences(own[seed], others[seed], model, split) for seed in seeds]
        if len({len(each) for each in differences}) > 1:
            differences = [each.mean(keepdims=True) for each in differences]
        found = paired_difference(np.array(differences))
        row["difference"] = {"mean": found.mean, "interval": found.interval and list(found.interval)}
    row["robustness"] = {
        f"{kind} {level:g}": mean(
            r.result["robustness"][kind]["scores"]["student"][position] for folds in own.values() for r in folds
        )
        for kind, curve in first.result.get("robustness", {}).items()
        for position, level in enumerate(curve["levels"])
        if position
    }
    return row | {"runs": [str(record.folder.path) for folds in own.values() for record in folds]}


def _spread(scores: list[float]) -> dict[str, Any]:
    return {"mean": mean(scores), "sd": stdev(scores) if len(scores) > 1 else None, "seeds": scores}


def _score(folds: list[RunRecord], model: str, split: str) -> float:
    sizes = [record.result["data"][split] for record in folds]
    return float(np.average([record.score(model, split) or 0.0 for record in folds], weights=sizes))


def _differences(ours: list[RunRecord], theirs: list[RunRecord], model: str, split: str) -> np.ndarray:
    """For each sample if both were scored on the same ones, and otherwise for all together."""
    each = []
    for one, other in zip(ours, theirs, strict=True):
        scores = one.answers("student", split).get("score"), other.answers(model, split).get("score")
        if (
            scores[0] is None
            or scores[1] is None
            or not np.array_equal(one.samples(split)["id"], other.samples(split)["id"])
        ):
            return np.array([_score(ours, "student", split) - _score(theirs, model, split)])
        each.append(scores[0] - scores[1])
    return np.concatenate(each)
