"""Scores against ever more disturbed inputs. The data source says what can go wrong with them."""

from dataclasses import replace
from typing import Any

from kdkit.errors import KdkitError
from kdkit.interfaces.data_source import DataSource
from kdkit.pipeline.scoring import Exam
from kdkit.progress import track


def require_disturbances(source: type[DataSource]) -> None:
    if not source.disturbances:
        raise KdkitError(f"robustness: the data source '{source.name}' has no disturbances to try")


def robustness(exams: dict[str, Exam], split: str) -> dict[str, Any]:
    """For each disturbance: its `unit`, its `levels` from 0, and each model's `scores` at them."""
    source = next(iter(exams.values())).source
    require_disturbances(type(source))

    def score(exam: Exam, disturbance: tuple[str, float] | None) -> float:
        data = exam.data.rendered(exam.source.rendering.model_dump())
        data.source.disturbance = disturbance
        return replace(exam, data=data, label=None, notes={}, answers={}, _features={}).score(split)[exam.task.metric]

    clean = {model: score(exam, None) for model, exam in exams.items()}
    found = {}
    with track("Scoring disturbed inputs", len(source.disturbances) * len(exams)) as advance:
        for name, (unit, levels) in source.disturbances.items():
            scores = {}
            for model, exam in exams.items():
                scores[model] = [clean[model], *(score(exam, (name, level)) for level in levels)]
                advance()
            found[name] = {"unit": unit, "levels": [0, *levels], "scores": scores}
    return found
