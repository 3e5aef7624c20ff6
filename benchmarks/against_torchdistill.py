"""One job in torchdistill and in kdkit: ResNet-50, -34 and -18 into the 1.2 M `resnet`, with logit and feature losses.

100 epochs over STL-10's training images at 96 pixels, extrapolated from timed ones on a part of them. Both sides have
the same networks, losses, kinds of view, batch size and optimiser. The teachers' weights are random, which changes no
timing. Validation is left out of both.

    pip install torchdistill
    python benchmarks/against_torchdistill.py stl10.tar
"""

import sys
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from common import save, scratch_folder, seconds
from safetensors.torch import save_file
from torch import Tensor, nn
from torchdistill.core.distillation import get_distillation_box
from torchvision import datasets, transforms

import kdkit
from kdkit.pipeline import jobs
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.view_count import choose_views
from kdkit.recipe.validation import load_recipe
from kdkit.store.entries import Store
from kdkit.training.fit import Trainer

TEACHERS = {"resnet50": 2048, "resnet34": 512, "resnet18": 512}
EPOCHS, BATCH, IMAGES = 100, 64, 4250
TIMED_PER_CLASS = 45  # 382 to train on, once validation data is cut: six batches
VIEWS_TIMED, ROUNDS = 2, 3


class Teachers(nn.ModuleDict):
    """torchdistill takes one teacher, so several are one module whose parts it hooks."""

    def forward(self, images: Tensor) -> list[Tensor]:
        return [teacher(images) for teacher in self.values()]


class ProjectingStudent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        *body, self.fc = kdkit.build_model("resnet", kdkit.DataSpec(list("0123456789"))).bare().children()
        self.body = nn.Sequential(*body)
        self.projectors = nn.ModuleDict(
            {name: nn.Sequential(nn.Linear(256, n), nn.ReLU(), nn.Linear(n, n)) for name, n in TEACHERS.items()}
        )

    def forward(self, images: Tensor) -> Tensor:
        pooled = self.body(images)
        for projector in self.projectors.values():
            projector(pooled)
        return self.fc(pooled)


def torchdistill_config() -> dict[str, Any]:
    terms: dict[str, Any] = {}
    for name in TEACHERS:
        paths = {"student_module_path": ".", "teacher_module_path": f"{name}.fc"}
        kd = paths | {"student_module_io": "output", "teacher_module_io": "output", "temperature": 4, "alpha": 0.5}
        terms[f"kd {name}"] = {"criterion": {"key": "KDLoss", "kwargs": kd}, "weight": 2 / 3}
        ends = {
            "input": {"is_from_teacher": False, "module_path": f"projectors.{name}", "io": "output"},
            "target": {"is_from_teacher": True, "module_path": f"{name}.fc", "io": "input"},
        }
        wrapper = {"key": "SimpleLossWrapper", "kwargs": ends}
        terms[f"hint {name}"] = {
            "criterion": {"key": "MSELoss", "kwargs": {}},
            "criterion_wrapper": wrapper,
            "weight": 1 / 3,
        }
    heads = [f"{name}.fc" for name in TEACHERS]
    sampler = {"class_or_func": torch.utils.data.RandomSampler}
    return {
        "num_epochs": EPOCHS,
        # No workers: they would take their time from the same cores.
        "train_data_loader": {"dataset_id": "train", "sampler": sampler, "kwargs": {"batch_size": BATCH}},
        "teacher": {
            "requires_grad": False,
            "forward_proc": "forward_batch_only",
            "forward_hook": {"input": heads, "output": heads},
        },
        "student": {
            "forward_proc": "forward_batch_only",
            "forward_hook": {"output": [f"projectors.{n}" for n in TEACHERS]},
        },
        "optimizer": {"key": "AdamW", "kwargs": {"lr": 0.003}, "max_grad_norm": 5.0},
        "criterion": {"key": "WeightedSumLoss", "kwargs": {"sub_terms": terms}},
    }


def torchdistill_epoch(folder: Path, count: int, tuned: bool) -> Callable[[], None]:
    """`tuned` adds by hand what kdkit does by itself: bfloat16, and channels last."""
    colours = transforms.RandomApply([transforms.ColorJitter(0.2, 0.2, 0.2)], 0.8)
    views = [
        transforms.RandomResizedCrop(96, (0.35, 1)),
        transforms.RandomHorizontalFlip(),
        colours,
        transforms.ToTensor(),
    ]
    images = datasets.ImageFolder(folder, transforms.Compose([*views, transforms.Normalize([0.45] * 3, [0.225] * 3)]))
    order = torch.channels_last if tuned else torch.contiguous_format
    teachers = Teachers({name: timm.create_model(name, num_classes=10) for name in TEACHERS}).eval()
    models: list[Any] = [teachers, ProjectingStudent()]
    sets = {"train": torch.utils.data.Subset(images, range(count))}
    box = get_distillation_box(
        *(m.to(memory_format=order) for m in models), sets, torchdistill_config(), torch.device("cpu"), None, False, 1
    )

    def epoch() -> None:
        box.pre_epoch_process(epoch=0)
        for batch, labels, extra in box.train_data_loader:
            with torch.autocast("cpu", enabled=tuned):
                loss = box.forward_process(batch.contiguous(memory_format=order), labels, extra)
            box.post_forward_process(loss=loss)

    return epoch


def kdkit_plan(folder: Path, precision: str) -> Plan:
    teachers = {}
    for name in TEACHERS:
        save_file(timm.create_model(name, num_classes=10).state_dict(), weights := folder / f"{name}.safetensors")
        teachers[name] = {"use": "timm", "model": name, "checkpoint": weights, "input": {"size": 96}}
    recipe = {"data": {"use": "images", "path": folder / "train"}, "teachers": teachers, "student": "resnet"}
    train = {"epochs": EPOCHS, "batch_size": BATCH, "precision": precision}
    return Plan(load_recipe(recipe | {"logits": "aver", "features": "static_average", "train": train}), Store())


def main(archive: str) -> None:
    with scratch_folder() as folder, tarfile.open(archive) as tar:
        files = [member for member in tar if member.isfile() and member.name.startswith("train/")]
        tar.extractall(folder, [m for n, m in enumerate(files) if n % 500 < TIMED_PER_CLASS], filter="data")
        epochs: dict[str, Callable[[], object]] = {}
        filling, untrained = {}, dict.fromkeys(TEACHERS)
        for precision in ("fp32", "bf16"):
            plan = kdkit_plan(folder, precision)
            count, views = len(plan.data.rows["train"]), choose_views(plan) or 0
            fill = partial(jobs.distillation_feed, plan, untrained, VIEWS_TIMED)
            cold, warm = seconds(fill), seconds(fill)  # the second only loads the teachers and rechecks rows
            filling[f"kdkit stored, {precision}"] = (
                warm * views / VIEWS_TIMED + (cold - warm) / VIEWS_TIMED * views * IMAGES / count
            )
            for mode, stored in (("stored", VIEWS_TIMED), ("live", None)):
                feed = jobs.distillation_feed(plan, untrained, stored)
                trainer = Trainer(plan.distillation(), feed, plan.recipe.run.train, plan.hardware, 0)
                epochs[f"kdkit {mode}, {precision}"] = partial(trainer.train_epoch, 0)
            epochs[f"torchdistill, {precision}"] = torchdistill_epoch(folder / "train", count, precision == "bf16")
        # Taken in turns, so that a slow spell on the machine hits them all.
        rounds = [{name: seconds(epoch) for name, epoch in epochs.items()} for _ in range(ROUNDS)]
    totals = {name: min(r[name] for r in rounds) * EPOCHS * IMAGES / count + filling.get(name, 0) for name in epochs}
    ratios = {
        f"{name} against {other}": round(totals[other] / totals[name], 2)
        for name in totals
        for other in totals
        if name.startswith("kdkit") and other.startswith("torchdistill")
    }
    figures = {"threads": torch.get_num_threads(), "views": views, "speed_up": ratios}
    save(
        "against_torchdistill",
        figures | {"seconds_for_100_epochs": {name: round(total) for name, total in totals.items()}},
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
