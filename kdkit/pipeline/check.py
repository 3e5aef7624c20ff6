"""One batch through everything, with the sizes, time and disk that the run will need."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from kdkit.deployment.deploy import try_deployers
from kdkit.pipeline import jobs
from kdkit.pipeline.plan import STUDENT, Plan
from kdkit.pipeline.teacher_outputs import LiveTeacher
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
        "student": {"use": plan.recipe.student.name, **plan.profiles[STUDENT].size},
        "teachers": {name: {"use": teachers[name].name, **plan.profiles[name].size} for name in teachers},
        "features_only": {name: why for name in teachers if (why := plan.profiles[name].why_features_only)},
        "deploy": [choice.name for choice in plan.recipe.deploy],
        "views": views or "live",
        "store_bytes": (views or 0) * bytes_per_view(plan),
        "seconds": {stage: round(value, 1) for stage, value in seconds.items()},
        "hardware": describe(plan.hardware),
    }


def _estimate_seconds(plan: Plan, views: int | None) -> dict[str, float]:
    recipe, samples = plan.recipe, len(plan.data.rows["train"])
    epochs = recipe.run.train.epochs

    def teacher_seconds(name: str) -> float:
        if plan.store.find("models", (job := jobs.teacher_job(plan, name)).key):
            return 0.0
        trainer = job.make_trainer(may_store=False)
        stored = jobs.stored_views(trainer.training, trainer.objective.student, trainer.feed)
        return _training_seconds(plan, trainer) * (stored or trainer.training.epochs) / trainer.training.epochs

    def pass_seconds(teacher: LiveTeacher) -> float:
        batch = teacher.data.viewed(feed.rows[:size], 0, plan.hardware.device, feed.copies)
        return _timed(partial(teacher, batch), plan.hardware.device) * samples / size

    feed, baseline = plan.trial_feed(), jobs.baseline_job(plan)
    size = min(recipe.run.train.batch_size, len(feed))
    untaught = replace(feed, live={})
    student = Trainer(plan.distillation(), untaught, recipe.run.train, plan.hardware, recipe.run.seed)
    needs_baseline = recipe.run.baseline and not plan.store.find("models", baseline.key)
    return {
        "teachers": sum(teacher_seconds(name) for name, teacher in recipe.teachers.items() if teacher.slot.train),
        "teacher_outputs": sum(map(pass_seconds, feed.live.values())) * (views or epochs),
        "distill": _training_seconds(plan, student, feed.lesson(np.arange(size), 0)),
        "baseline": _training_seconds(plan, baseline.make_trainer()) if needs_baseline else 0.0,
    }


def _training_seconds(plan: Plan, trainer: Trainer, taught: Lesson | None = None) -> float:
    samples = len(trainer.feed)
    size = len(taught.batch) // plan.task.views_per_sample if taught else math.ceil(samples / trainer.steps_per_epoch)

    def step() -> None:
        lesson = trainer.feed.lesson(np.arange(size), 0)
        trainer.step(taught or lesson, 0)["loss"].item()

    trainer.objective.train()
    validated = len(plan.data.rows["val"]) / trainer.training.validate_every
    return (
        _timed(step, trainer.fabric.device) / size * (samples + VALIDATION_COST * validated) * trainer.training.epochs
    )


def _timed(action: Callable[[], object], device: torch.device) -> float:
    action()
    started = time.perf_counter()
    action()
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter() - started
