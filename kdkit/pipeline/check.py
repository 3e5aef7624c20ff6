"""One batch through everything, with the sizes, time and disk that the run will need."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from kdkit.deployment.deploy import try_deployers
from kdkit.pipeline import jobs
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.view_count import bytes_per_view, choose_views
from kdkit.recipe.document import RecipeSource
from kdkit.recipe.validation import load_recipe
from kdkit.store.entries import Store
from kdkit.training.fit import Trainer
from kdkit.training.hardware import describe
from kdkit.training.objective import Lesson

# Scoring a validation sample costs about this share of training on one.
VALIDATION_COST = 1 / 3


def check(recipe: RecipeSource, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Trains nothing and writes no run folder. The times are rough: each comes from one warm step."""
    with torch.random.fork_rng(devices=[]):
        plan = Plan(load_recipe(recipe, overrides), Store())
        views = choose_views(plan)
        plan.try_one_step()
        try_deployers(plan.recipe.deploy, plan.student(), plan.task, plan.data)
        seconds = _estimate_seconds(plan, views)
    teachers = plan.recipe.teachers
    return {
        "data": plan.data.summary(),
        "student": {"use": plan.recipe.student.name, **plan.student_profile.size},
        "teachers": {name: {"use": teachers[name].name, **p.size} for name, p in plan.teacher_profiles.items()},
        "deploy": [choice.name for choice in plan.recipe.deploy],
        "views": views or "live",
        "store_bytes": (views or 0) * bytes_per_view(plan),
        "seconds": {stage: round(value, 1) for stage, value in seconds.items()},
        "hardware": describe(plan.hardware),
    }


def _estimate_seconds(plan: Plan, views: int | None) -> dict[str, float]:
    recipe, samples = plan.recipe, len(plan.data.rows["train"])
    epochs = recipe.run.train.epochs

    def unless_stored(job: Any) -> float:
        return 0.0 if plan.store.find("models", job.key) else _training_seconds(plan, job.make_trainer())

    to_train = [jobs.teacher_job(plan, name) for name, teacher in recipe.teachers.items() if teacher.slot.train]
    lesson = plan.trial_lesson(recipe.run.train.batch_size)
    passes = dict.fromkeys(lesson.frozen, views or epochs)
    share = samples * plan.task.views_per_sample / len(lesson.batch)
    student = Trainer(plan.distillation(), plan.feed(plan.hardware), recipe.run.train, plan.hardware, recipe.run.seed)
    return {
        "teachers": sum(map(unless_stored, to_train)),
        "teacher_outputs": sum(
            _timed(partial(plan.live_teacher(name, None), lesson.batch)) * share * passes[name] for name in passes
        ),
        "distill": _training_seconds(plan, student, lesson),
        "baseline": unless_stored(jobs.baseline_job(plan)) if recipe.run.baseline else 0.0,
    }


def _training_seconds(plan: Plan, trainer: Trainer, taught: Lesson | None = None) -> float:
    samples = len(trainer.feed)
    size = len(taught.batch) // plan.task.views_per_sample if taught else math.ceil(samples / trainer.steps_per_epoch)

    def step() -> None:
        lesson = trainer.feed.lesson(np.arange(size), 0)
        trainer.step(taught or lesson, 0)["loss"].item()

    trainer.objective.train()
    return _timed(step) / size * (samples + VALIDATION_COST * len(plan.data.rows["val"])) * trainer.training.epochs


def _timed(action: Callable[[], object]) -> float:
    action()
    started = time.perf_counter()
    action()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started
