"""Decides whether the teachers' outputs are stored, and for how many views."""

import math

import numpy as np
import torch
from rich.filesize import decimal

from kdkit.errors import KdkitError
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.teacher_outputs import fields_of

FEWEST_AUTO_VIEWS = 12  # a student memorises fewer than this
MOST_USES_OF_A_VIEW = 10
MOST_OF_FREE_DISK = {"auto": 0.5, "asked": 0.95}


def choose_views(plan: Plan) -> int | None:
    """How many views to store, or None to run the teachers live."""
    wanted, epochs = plan.recipe.run.train.views, plan.recipe.run.train.epochs
    made = plan.data.source.views
    if made == "random" and isinstance(wanted, int):
        raise KdkitError("train.views: this data's items are random, so no view can be made twice; use `live`")
    if wanted == "live" or made == "random":
        return None
    if not (plan.recipe.strategies and plan.teachers_of_kind("frozen")):
        return None if wanted == "auto" else wanted
    room = plan.store.free_bytes()
    if wanted == "auto":
        views = 1 if made == "none" else max(FEWEST_AUTO_VIEWS, math.ceil(epochs / MOST_USES_OF_A_VIEW))
        fits = views * bytes_per_view(plan) <= room * MOST_OF_FREE_DISK["auto"]
        return views if fits and views < epochs and _outputs_repeat(plan) else None
    views = 1 if made == "none" else min(wanted, epochs)
    if (needed := views * bytes_per_view(plan)) > room * MOST_OF_FREE_DISK["asked"]:
        raise KdkitError(
            f"train.views: {views} views need {decimal(needed)} in {plan.store.root}, which has {decimal(room)} "
            "free. Ask for fewer or for `live`, or set KDKIT_STORE to a larger disk"
        )
    return views


def bytes_per_view(plan: Plan) -> int:
    """Counts features at float32, which they stay if their range needs it."""
    shapes = {name: plan.profiles[name].shape for name in plan.teachers_of_kind("frozen")}
    fields = [field for name, shape in shapes.items() for field in (shape.logits, *map(shape.of, plan.reads[name]))]
    values = sum(math.prod(field) for field in fields if field is not None)
    return 4 * values * len(plan.data.rows["train"]) * plan.task.views_per_sample


def _outputs_repeat(plan: Plan) -> bool:
    """False if the data or a teacher is random beyond the view's own draws."""
    feed = plan.trial_feed()
    one, other = (feed.lesson(np.arange(2), 0).frozen for _ in range(2))
    return all(
        torch.allclose(first, second, rtol=1e-2, atol=1e-2 * first.abs().max().item())
        for name in plan.teachers_of_kind("frozen")
        for first, second in zip(fields_of(one[name]).values(), fields_of(other[name]).values(), strict=True)
    )
