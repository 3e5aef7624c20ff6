"""The three things that a run trains. They differ only in their objective and in what feeds it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from kdkit.pipeline.feed import ViewFeed
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.teacher_outputs import OutputFiller
from kdkit.pipeline.trained import Job, training_key
from kdkit.store.fingerprint import path_digest
from kdkit.training.fit import Trainer
from kdkit.training.hardware import choose_hardware
from kdkit.training.objective import Objective

# A teacher trains on views far beyond the student's, so what it passes on is not an answer it has memorised.
_TEACHER_VIEWS = 2**20

TeacherWeights = dict[str, Path | None]
"""For each teacher that is not trainable: its trained weights, or None if the recipe itself says where they are."""


def teacher_job(plan: Plan, name: str) -> Job:
    choice = plan.recipe.teachers[name]
    task, training, seed = choice.parts.get("task", plan.recipe.task), choice.slot.train, choice.slot.seed

    def make_trainer() -> Trainer:
        hardware = choose_hardware(training, plan.teacher_profiles[name].size["flops"])
        objective = Objective(plan.teacher(name), task.component(task.options, plan.data.spec))
        first_view = _TEACHER_VIEWS * (1 + seed % 1000)
        feed = ViewFeed(plan.data, hardware.device, objective.task.views_per_sample, first_view)
        return Trainer(objective, feed, training, hardware, seed)

    key = training_key(plan, choice, task, training, seed, plan.own_weights.get(name), "teacher")
    return Job(f"teacher {name}", key, [choice], make_trainer)


def baseline_job(plan: Plan) -> Job:
    """The student alone, with the same start, order and budget, and a fresh view every epoch."""
    recipe, run = plan.recipe, plan.recipe.run

    def make_trainer() -> Trainer:
        objective = Objective(plan.student(), plan.task)
        return Trainer(objective, plan.feed(plan.hardware), run.train, plan.hardware, run.seed)

    return Job("the baseline", _student_key(plan), [recipe.student], make_trainer)


def student_job(plan: Plan, weights: TeacherWeights, views: int | None, make_feed: Callable[[], ViewFeed]) -> Job:
    recipe, run = plan.recipe, plan.recipe.run
    teachers = recipe.teachers if recipe.strategies else {}

    def make_trainer() -> Trainer:
        return Trainer(plan.distillation(), make_feed(), run.train, plan.hardware, run.seed)

    teaching = [
        [_teacher_identity(plan, name, weights.get(name)) for name in teachers],
        [strategy.full_identity() for strategy in recipe.strategies.values()],
        recipe.task.full_identity(),
        views,
    ]
    alone = not teachers and views is None and recipe.task.slot.weight == 1  # then it is the baseline, and shared
    key = _student_key(plan, *([] if alone else teaching))
    peers = [teachers[name] for name in plan.teachers_of_kind("trainable") if name in teachers]
    return Job("the student", key, [recipe.student, *peers], make_trainer, list(teachers))


def distillation_feed(plan: Plan, weights: TeacherWeights, views: int | None) -> ViewFeed:
    """Fills the store one teacher at a time, so that memory holds one."""
    feed = plan.feed(plan.hardware, cycle=views)
    for name in plan.teachers_of_kind("frozen", "lookup") if plan.recipe.strategies else []:
        choice = plan.recipe.teachers[name]
        if views and choice.component.kind == "frozen":
            teacher = plan.live_teacher(name, weights[name])
            filler = OutputFiller(teacher, choice.identity(), plan.data, feed.copies, plan.store)
            feed.stored[name] = filler.obtain(views)
            del teacher, filler
        else:
            feed.live[name] = plan.live_teacher(name, weights[name])
    return feed


def _student_key(plan: Plan, *teaching: object) -> str:
    recipe, run = plan.recipe, plan.recipe.run
    return training_key(plan, recipe.student, recipe.task, run.train, run.seed, plan.own_weights.get(""), *teaching)


def _teacher_identity(plan: Plan, name: str, trained: Path | None) -> list[object]:
    choice = plan.recipe.teachers[name]
    if file := trained or choice.slot.checkpoint:
        return [choice.identity(), path_digest(file)]
    return [choice.identity(), plan.own_weights.get(name), choice.slot.seed]
