"""What a step of MLCKD and of OKDHP costs, and how much of it is data. Weights are random, which changes no timing.

python benchmarks/method_steps.py stl10.tar lsp_coco.tar
"""

import resource
import sys
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import timm
import torch
from common import save, scratch_folder, seconds
from safetensors.torch import save_file
from torch.utils.flop_counter import FlopCounterMode

from kdkit.pipeline import jobs
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.view_count import choose_views
from kdkit.recipe.validation import load_recipe
from kdkit.store.entries import Store
from kdkit.training.fit import Trainer

EPOCHS = 100
ROUNDS = 3


def medians(actions: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Taken in turns after a warm-up, so that a slow spell on the machine hits them all."""
    rounds = [{name: seconds(action) for name, action in actions.items()} for _ in range(ROUNDS + 1)][1:]
    return {name: median(times[name] for times in rounds) for name in actions}


def mlckd(archive: str) -> dict[str, Any]:
    """Stage 2 of ResNet-50 into ResNet-18 at 96 pixels. Filling and a live step both run the teacher once a view."""
    with scratch_folder() as folder:
        save_file(timm.create_model("resnet50", num_classes=0).state_dict(), weights := folder / "r50.safetensors")
        teacher = {"use": "timm", "model": "resnet50", "checkpoint": weights, "input": {"size": 96}, "train": {}}
        recipe = {
            "data": {"use": "images", "path": archive},
            "task": {"use": "contrastive", "weight": 0},
            "teachers": {"r50": teacher | {"head": {"branches": 3}}},
            "student": {"use": "timm", "model": "resnet18", "head": {"branches": 3}},
            "features": "mlckd",
            "train": {"epochs": EPOCHS, "batch_size": 128},
        }
        plan = Plan(load_recipe(recipe), Store())
        views, positions = choose_views(plan) or EPOCHS, np.arange(128)
        plan.data.rows["train"] = plan.data.rows["train"][:128]
        fill = partial(jobs.distillation_feed, plan, {"r50": None}, 2)
        cold, warm = seconds(fill), seconds(fill)  # the second only loads the teacher and rechecks rows
        feeds = {"stored": fill(), "live": jobs.distillation_feed(plan, {"r50": None}, None)}
        trainer = Trainer(plan.distillation().train(), feeds["stored"], plan.recipe.run.train, plan.hardware, 0)
        steps = {name: lambda feed=feed: trainer.step(feed.lesson(positions, 0), 0) for name, feed in feeds.items()}
        times = medians(steps | {"views": partial(plan.data.viewed, plan.data.rows["train"], 0, copies=2)})
    stored = EPOCHS * times["stored"] + views * (cold - warm) / 2
    return {
        "step_seconds": {name: round(value, 3) for name, value in times.items()},
        "views": views,
        "speed_up_with_filling": round(EPOCHS * times["live"] / stored, 2),
        "views_share_of_a_step": round(times["views"] / times["stored"], 3),
    }


def okdhp(archive: str, overrides: list[str]) -> dict[str, Any]:
    with scratch_folder():
        plan = Plan(load_recipe("okdhp_lsp", [f"data.path={archive}", *overrides]), Store())
        trainers = {
            "plain": jobs.baseline_job(plan).make_trainer(),
            "okdhp": jobs.student_job(plan, {}, None).make_trainer(),
        }
        positions, flops = np.arange(plan.recipe.run.train.batch_size), {}

        def step(trainer: Trainer) -> None:
            trainer.step(trainer.feed.lesson(positions, 0), 0)

        for name, trainer in trainers.items():
            trainer.objective.train()
            with FlopCounterMode(display=False) as counter:
                step(trainer)
            flops[name] = counter.get_total_flops()
        steps: dict[str, Any] = {name: partial(step, trainer) for name, trainer in trainers.items()}
        times = medians(steps | {"data": partial(trainers["okdhp"].feed.lesson, positions, 0)})
    return {
        "step_seconds": {name: round(value, 4) for name, value in times.items()},
        "flops_against_plain": round(flops["okdhp"] / flops["plain"], 2),
        "step_against_what_flops_predict": round(
            times["okdhp"] / times["plain"] / (flops["okdhp"] / flops["plain"]), 2
        ),
        "data_share_of_a_step": round(times["data"] / times["okdhp"], 3),
    }


def main(images: str, poses: str) -> None:
    figures: dict[str, Any] = {"threads": torch.get_num_threads()}
    parts: dict[str, Any] = {
        "okdhp_lsp": partial(okdhp, poses, []),
        "okdhp_lsp, mean fusion": partial(okdhp, poses, ["logits.fusion=mean"]),
        "okdhp_lsp at 128 pixels": partial(okdhp, poses, ["data.size=[128, 128]"]),
        "mlckd": partial(mlckd, images),
    }
    for name, measure in parts.items():  # the smallest first, since the peak is the process's so far
        figures[name] = measure() | {"peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}
    save("method_steps", figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
