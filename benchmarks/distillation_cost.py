"""The cost of 150 epochs of MAG-KD, extrapolated from timed ones: stored outputs against a plain live-teacher loop.

Both sides use the same full-width teachers, Student-M, losses, views, optimiser and precision. The teachers'
weights are random, which changes no timing. Validation is left out of both.

    python benchmarks/distillation_cost.py [--precision fp32]
"""

import argparse
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import torch
from common import AUTSL_SHAPED, save, scratch_folder, seconds
from safetensors.torch import save_file

import kdkit
from kdkit.pipeline import jobs
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.view_count import choose_views
from kdkit.recipe.validation import load_recipe
from kdkit.store.entries import Store
from kdkit.training.fit import Trainer
from kdkit.training.hardware import describe
from kdkit.training.objective import Lesson

EPOCHS = 150
BATCH = 64
TEACHERS = ("ctrgcn", "slgcn", "tdgcn")
VIEWS_TIMED = 2
EPOCHS_TIMED = 7


def plain_epoch(plan: Plan) -> Callable[[], None]:
    """What one writes without a store: the teachers in eval mode, without gradients, at every step."""
    device, objective = plan.hardware.device, plan.distillation().to(plan.hardware.device)
    teachers = {name: plan.teacher(name).to(device).eval() for name in TEACHERS}
    optimizer = torch.optim.AdamW(objective.parameters(), fused=True)

    def epoch(steps: int | None = None) -> None:
        rows = plan.data.rows["train"]
        for chunk in np.array_split(rows, -(-len(rows) // BATCH))[:steps]:
            batch = plan.data.viewed(chunk, 0, device)
            with plan.hardware.autocast():
                with torch.no_grad():
                    outputs = {name: teacher(batch).float() for name, teacher in teachers.items()}
                loss, _ = objective(Lesson(batch, outputs))
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(objective.parameters(), 5.0)
            optimizer.step()
        loss.item()

    epoch(steps=1)  # warm-up
    return epoch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="auto")
    precision = parser.parse_args().precision
    with scratch_folder() as folder:
        spec = kdkit.DataSpec([str(number) for number in range(226)], {"layout": "sign27"})
        for name in TEACHERS:
            save_file(kdkit.build_model(name, spec).bare().state_dict(), folder / f"{name}.safetensors")
        recipe = {
            "data": AUTSL_SHAPED,
            "teachers": {name: {"use": name, "checkpoint": folder / f"{name}.safetensors"} for name in TEACHERS},
            "student": {"use": "stagcn", "size": "m"},
            "logits": "mag",
            "features": "static_average",
            "train": {"epochs": EPOCHS, "batch_size": BATCH, "precision": precision},
        }
        plan = Plan(load_recipe(recipe), Store())
        views = choose_views(plan)
        assert views is not None
        make_feed = partial(jobs.distillation_feed, plan, dict.fromkeys(TEACHERS), VIEWS_TIMED)

        plain = plain_epoch(plan)
        plain_times = [seconds(plain)]
        cold_view = seconds(make_feed) / VIEWS_TIMED  # with loading the teachers and rechecking rows
        warm_view = seconds(make_feed) / VIEWS_TIMED
        plain_times.append(seconds(plain))

        stored = Trainer(plan.distillation(), make_feed(), plan.recipe.run.train, plan.hardware, seed=0)
        alone = jobs.baseline_job(plan).make_trainer()
        # Taken in turns, so that a slow spell on the machine hits both.
        epochs = [
            [seconds(partial(t.train_epoch, epoch)) for t in (stored, alone)] for epoch in range(EPOCHS_TIMED + 1)
        ]
        stored_epoch, alone_epoch = (median(times) for times in zip(*epochs[1:], strict=True))

    totals = {
        "plain": EPOCHS * min(plain_times),
        "cold_store": views * cold_view + EPOCHS * stored_epoch,
        "warm_store": views * warm_view + EPOCHS * stored_epoch,
        "student_alone": EPOCHS * alone_epoch,
    }
    figures = {
        "hardware": describe(plan.hardware),
        "clips": len(plan.data.rows["train"]),
        "views": views,
        "seconds_for_150_epochs": {name: round(total) for name, total in totals.items()},
        "speed_up_cold": round(totals["plain"] / totals["cold_store"], 2),
        "speed_up_warm": round(totals["plain"] / totals["warm_store"], 2),
        "step_against_student_alone": round(stored_epoch / alone_epoch, 3),
    }
    save(f"distillation_cost_{plan.hardware.device.type}_{plan.hardware.precision}", figures)


if __name__ == "__main__":
    main()
