"""Runs a small recipe of each method on the simulated GPU, and prints what its later training steps waited for."""

import json
from unittest import mock

import torch

import kdkit
from kdkit.training.fit import Trainer
from support import simulated_gpu
from support.runs import SHAPES, distilled, on_shapes, teacher, toy

TRAIN = {"epochs": 2, "batch_size": 64, "validate_every": 2}
TAUGHT = {"train": TRAIN, "expect": 0}
TINY_RESNET = {"use": "resnet", "width": 8, "blocks": [1, 1]}
BRANCHES = {"head": {"branches": 1, "width": 16}}
POSES = {"use": "synthetic_poses", "count": 20, "size": [64, 64]}

RECIPES = {
    "mag": distilled(teachers={"a": teacher(1) | TAUGHT}, train=TRAIN | {"views": 1, "ema": 0.9}),
    "fp16": toy(train=TRAIN | {"precision": "fp16"}),
    "fp16 with sgd": toy(train=TRAIN | {"precision": "fp16", "optimizer": "sgd"}),
    "images": on_shapes(
        data=SHAPES | {"augment": {"mixup": 0.4, "cutmix": 0.4, "blur": 0.5}},
        teachers={"a": TINY_RESNET | TAUGHT},
        logits={"use": "aver", "divergence": "dkd"},
        features="fitnet",
        train=TRAIN,
    ),
    "mlckd": on_shapes(
        task="contrastive",
        teachers={"a": TINY_RESNET | BRANCHES | {"train": TRAIN}},
        student=TINY_RESNET | BRANCHES,
        features="mlckd",
        train=TRAIN,
    ),
    "okdhp": {"extends": "okdhp_lsp", "data": POSES, "train": TRAIN, "baseline": False, "deploy": None}
    | {"student": {"width": 8, "depth": 1}},
}


if __name__ == "__main__":
    simulated_gpu.install()
    torch.ones(1, device="cuda").item()
    assert simulated_gpu.waits, "the simulation no longer notices a wait"
    found = {}
    for name, recipe in RECIPES.items():
        waits = []

        def train_epoch(trainer, epoch, advance, real=Trainer.train_epoch, waits=waits):
            def after_step():
                waits.extend(simulated_gpu.waits if epoch else [])  # the first epoch also moves the data over
                simulated_gpu.waits.clear()

            simulated_gpu.waits.clear()
            return real(trainer, epoch, after_step)

        with mock.patch.object(Trainer, "train_epoch", train_epoch):
            result = kdkit.run(recipe)
        found[name] = result["hardware"] | {"waits": sorted(set(waits))}
    print(json.dumps(found))
