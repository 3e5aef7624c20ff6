"""The three things that a run trains. They differ only in their objective and in what feeds it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from kdkit.interfaces.networks import Network
from kdkit.pipeline.feed import FeatureFeed, ViewFeed
from kdkit.pipeline.plan import STUDENT, Plan
from kdkit.pipeline.probe import HeadAlone
from kdkit.pipeline.teacher_outputs import LiveTeacher, OutputFiller
from kdkit.pipeline.trained import Job
from kdkit.recipe.model import Choice
from kdkit.recipe.slots import Training
from kdkit.store.contents import path_digest
from kdkit.store.fingerprint import by_contents, fingerprint
from kdkit.training.fit import Trainer
from kdkit.training.objective import Objective

# A teacher trains on views far beyond the student's, so what it passes on is not an answer it has memorised.
_TEACHER_VIEWS = 2**20

type TeacherWeights = dict[str, Any]
"""For each teacher that is not trainable: its trained weights, or None if the recipe itself says where they are."""


def teacher_job(plan: Plan, name: str) -> Job:
    choice, profile = plan.recipe.teachers[name], plan.profiles[name]
    task_choice, training, seed = choice.parts.get("task", plan.recipe.task), choice.slot.train, choice.slot.seed
    data, task = profile.data, task_choice.component(task_choice.options, profile.data.spec)

    def make_trainer(may_store: bool = True) -> Trainer:
        hardware, network = plan.hardware_for(name, training), plan.teacher(name)
        network.taps = {layer: network.taps[layer] for layer in _read_by_head(network)}
        rows = data.labelled("train") if task.learns_from_labels else data.rows["train"]
        views = ViewFeed(data, rows, hardware.device, task.views_per_sample, _TEACHER_VIEWS * (1 + seed % 1000))
        if not (count := may_store and stored_views(training, network, views)):
            return Trainer(Objective(network, task), views, training, hardware, seed)
        backbone = LiveTeacher(name, network, ["pooled"], hardware, data, lambda output: replace(output, logits=None))
        filler = OutputFiller(
            backbone, [choice.identity(), profile.own_weights], views.rows, views.first_view, 1, plan.store
        )
        feed = FeatureFeed(views, filler.obtain(count))
        return Trainer(Objective(HeadAlone(network), task), feed, training, replace(hardware, precision="fp32"), seed)

    key = _training_key(plan, name, choice, task_choice, training, seed, "teacher")
    return Job(f"teacher {name}", key, choice.name, data, make_trainer, training.devices, ["teacher_job", name])


def _read_by_head(network: Network) -> list[str]:
    return list(getattr(network.head(), "reads", ())) if network.head_layer else []


def stored_views(training: Any, network: Network, views: Any) -> int:
    """How many views a teacher's pooled features are stored for; none unless they are all that its head needs."""
    made = views.data.source.views
    if (
        not training.freeze
        or network.taps
        or network.ending != "head"
        or views.copies > 1
        or made == "random"
        or training.ema
    ):
        return 0
    return 1 if made == "none" else int(min(training.views, training.epochs))


def baseline_job(plan: Plan) -> Job:
    """The student alone, with the same start, order and budget, and a fresh view every epoch."""
    run = plan.recipe.run

    def make_trainer() -> Trainer:
        return Trainer(
            Objective(plan.student(), plan.task), plan.feed(taught=False), run.train, plan.hardware, run.seed
        )

    return Job(
        "the baseline",
        _student_key(plan),
        plan.recipe.student.name,
        plan.data,
        make_trainer,
        run.train.devices,
        ["baseline_job"],
    )


def student_job(plan: Plan, weights: TeacherWeights, views: int | None) -> Job:
    recipe, run = plan.recipe, plan.recipe.run
    teachers = recipe.teachers if recipe.strategies else {}

    def make_trainer() -> Trainer:
        feed = distillation_feed(plan, weights, views)
        return Trainer(plan.distillation(), feed, run.train, plan.hardware, run.seed)

    teaching = [
        [teacher_identity(plan, name, weights.get(name)) for name in teachers],
        [strategy.full_identity() for strategy in recipe.strategies.values()],
        [plan.reads[name] for name in teachers],
        by_contents(recipe.task.slot),
        views,
    ]
    alone = not teachers and views is None and recipe.task.slot.weight == 1  # then it is the baseline, and shared
    key = _student_key(plan, *([] if alone else teaching))
    remake = ["student_job", weights, views]
    return Job(
        "the student", key, recipe.student.name, plan.data, make_trainer, run.train.devices, remake, list(teachers)
    )


def distillation_feed(plan: Plan, weights: TeacherWeights, views: int | None) -> ViewFeed:
    """Fills the store one teacher at a time, so that memory holds one."""
    feed = plan.feed(taught=bool(plan.recipe.strategies), cycle=views)
    for name in plan.teachers_of_kind("frozen", "lookup") if plan.recipe.strategies else []:
        choice, teacher = plan.recipe.teachers[name], plan.live_teacher(name, weights[name] and Path(weights[name]))
        if views and choice.kind == "frozen":
            identity = [choice.identity(), plan.profiles[name].own_weights, plan.profiles[name].columns]
            feed.stored[name] = OutputFiller(teacher, identity, feed.rows, 0, feed.copies, plan.store).obtain(views)
        else:
            feed.live[name] = teacher
        del teacher
    return feed


def teacher_identity(plan: Plan, name: str, trained: Path | None) -> list[object]:
    choice, profile = plan.recipe.teachers[name], plan.profiles[name]
    file = trained or choice.slot.checkpoint
    return [
        choice.identity(),
        profile.data.key,
        profile.own_weights,
        path_digest(Path(file)) if file else choice.slot.seed,
    ]


def _student_key(plan: Plan, *teaching: object) -> str:
    recipe, run = plan.recipe, plan.recipe.run
    return _training_key(plan, STUDENT, recipe.student, recipe.task, run.train, run.seed, *teaching)


def _training_key(
    plan: Plan, name: str, model: Choice, task: Choice, training: Training, seed: int, *others: object
) -> str:
    profile = plan.profiles[name]
    start = [model.slot.checkpoint and path_digest(model.slot.checkpoint), profile.own_weights]
    # A model trained on one device, or on several, serves on any.
    settings = by_contents(training, exclude={"device", "devices", *([] if name and training.freeze else ["views"])})
    learned = task.identity(without=task.component.scoring_options)
    return fingerprint(profile.data.key, model.identity(), start, learned, settings, seed, *others)
