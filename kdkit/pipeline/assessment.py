"""Scores a run's models, and stops the run if a teacher is not worth learning from."""

import copy
from pathlib import Path
from typing import Any

import numpy as np

from kdkit.errors import KdkitError
from kdkit.files import copy_file, read_json, write_arrays, write_json
from kdkit.interfaces.networks import Teacher
from kdkit.pipeline.jobs import teacher_identity
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.scoring import Exam, Forward, Scores
from kdkit.store.fingerprint import fingerprint

# Fewer samples than this cannot tell a weak teacher from one that guesses.
ENOUGH_TO_JUDGE = 200
_SCORES, _ANSWERS = "scores.json", "answers.npz"


def assess_frozen(plan: Plan, name: str, weights: Path | None, answers: Path) -> dict[str, Any]:
    """Scores are kept in the store, since a large teacher takes longer to score than a small student to train."""
    profile = plan.profiles[name]
    if profile.shape.logits is None and plan.task.learns_from_labels:
        return {"features_only": profile.why_features_only or True}
    if plan.task.learns_from_labels and not plan.data.has_labels:
        return {}

    def fill(folder: Path) -> None:
        with plan.crew.together(plan, plan.recipe.run.train.devices, "score_frozen", name, weights):
            exam, scores = score_frozen(plan, name, weights)
        write_arrays(folder / _ANSWERS, exam.kept_answers())
        write_json(folder / _SCORES, {"scores": scores, "guessing": _guessing(exam, scores)})

    key = fingerprint(teacher_identity(plan, name, weights), plan.recipe.task.identity())
    saved = read_json((entry := plan.store.obtain("scores", key, f"teacher {name}", fill)) / _SCORES)
    copy_file(entry / _ANSWERS, answers)
    _require_expected(plan, name, saved["scores"])
    if saved["guessing"] and plan.recipe.teachers[name].slot.expect is None:
        trained = plan.recipe.teachers[name].slot.train
        cause = "It needs more or better training" if trained else _LIKELY_CAUSE
        raise KdkitError(f"teacher '{name}' {saved['guessing']}. {cause}; `expect: 0` uses it all the same")
    return dict(saved["scores"])


def score_frozen(plan: Plan, name: str, weights: Path | None) -> tuple[Exam, dict[str, Scores]]:
    teacher: Teacher = plan.teacher(name, weights).to(plan.hardware.device).eval()
    exam = _exam(plan, name, lambda batch: plan.profiles[name].aligned(teacher(batch)))
    ids = exam.source.samples.ids
    lacking = np.isin(ids, teacher.lacks(ids.tolist()))
    splits = [s for s in ("val", "test") if len(rows := exam.rows(s)) and not lacking[rows].any()]
    return exam, exam.score_splits(splits) if splits else {}


def score_student(plan: Plan, weights: Path, label: str) -> tuple[Exam, dict[str, Scores]]:
    student = plan.student(weights).to(plan.hardware.device).eval()
    return (exam := Exam(student, plan.task, plan.data, plan.hardware.device, label)), exam.score_splits()


_LIKELY_CAUSE = "Its weights were probably trained on other classes, or on differently prepared inputs"


def assess_peer(plan: Plan, name: str, model: Forward, answers: Path) -> dict[str, Scores]:
    scores = (exam := _exam(plan, name, model)).score_splits()
    write_arrays(answers, exam.kept_answers())
    _require_expected(plan, name, scores)
    return scores


def _exam(plan: Plan, name: str, model: Forward) -> Exam:
    return Exam(model, plan.task, plan.profiles[name].data, plan.hardware.device, f"teacher {name}")


def _require_expected(plan: Plan, name: str, scores: dict[str, Scores]) -> None:
    if (expected := plan.recipe.teachers[name].slot.expect) is None:
        return
    if "val" not in scores:
        raise KdkitError(f"teacher '{name}' has no answers for the validation data, so there is no score to `expect`")
    if not (score := scores["val"][plan.task.metric]) >= expected:
        raise KdkitError(
            f"teacher '{name}' scores {plan.task.metric} {score:.4f} on validation data, "
            f"below the {expected} that the recipe expects"
        )


def _guessing(exam: Exam, scores: dict[str, Scores]) -> str | None:
    """The evidence that it does no better than chance, if there is any."""
    task, metric = exam.task, exam.task.metric

    def is_guessing(split: str, scored: Scores) -> bool:
        return task.is_guessing(scored, exam.answers.get(split, {}), exam.targets(split))

    if not task.learns_from_labels or ("val" in scores and not is_guessing("val", scores["val"])):
        return None
    if "val" in scores and _is_enough_to_judge(exam.targets("val")):
        return f"scores {metric} {scores['val'][metric]:.4f} on validation data, no better than guessing"
    if not len(exam.rows("train")):
        return None
    exam.data = copy.copy(exam.data)
    exam.data.rows = exam.data.rows | {"train": np.random.default_rng(0).permutation(exam.rows("train"))[:1000]}
    if not is_guessing("train", scored := exam.score("train")):
        return None
    return f"scores {metric} {scored[metric]:.4f} even on training data, no better than guessing"


def _is_enough_to_judge(targets: np.ndarray) -> bool:
    """Where nearly all targets are one class, it is the others that have to be many."""
    others = len(targets) - np.bincount(targets).max() if targets.ndim == 1 and targets.dtype.kind == "i" else np.inf
    return bool(len(targets) >= ENOUGH_TO_JUDGE and others >= ENOUGH_TO_JUDGE / 4)
