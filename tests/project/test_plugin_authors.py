"""What plugin authors get: scaffolds, contract checks, and examples that install."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import kdkit
from kdkit import testing
from kdkit.registry import Registry
from support import own_code
from support.clips import pack
from support.images import class_folders, write_image
from support.poses import FIGURES, HOURGLASS, coco_folder
from support.runs import DATA, ROOT, SHAPES, SMALL, TINY_RESNET, history, on_points, on_shapes, oracle, write_recipe
from support.toys import Blobs, Perceptron, Probe

POINTS = on_points()["data"]


def shipped(kind, name):
    return Registry().find(kind, name)


def test_a_new_plugin_and_the_examples_install_pass_their_tests_and_run(cli):
    assert cli("new", "plugin", "kdkit-surest").code == 0
    assert "is not empty" in cli("new", "plugin", "kdkit-surest").err
    assert "already the name" in cli("new", "plugin", "json").err
    packages = [
        "./kdkit-surest",
        *(shutil.copytree(ROOT / "examples" / n, f"./{n}") for n in ("kdkit-sharpest", "kdkit-pt2")),
    ]

    def call(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", *arguments],
            env=os.environ | {"PYTHONPATH": str(Path("site").absolute()) + os.pathsep + str(ROOT / "tests")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    call("pip", "install", "--no-build-isolation", "--no-index", "--target", "site", *packages)
    assert "2 passed" in call("pytest", "-q", "kdkit-surest")
    logits = [{"use": "surest", "divergence": "dkd"}, "sharpest"]
    recipe = on_points(teachers={"a": oracle(), "b": oracle(seed=1)}, logits=logits, deploy="pt2")
    result = json.loads(call("kdkit", "run", write_recipe(recipe), "--json"))
    assert history(result)[0]["logits.surest.share/b"] == pytest.approx(0.5)
    assert (result["deploy"][0]["use"], result["deploy"][0]["agreement"]) == ("pt2", 1)


@pytest.mark.parametrize(("make", "use", "task"), [
    (lambda: class_folders("data"), "images", "classification"),
    (lambda: [write_image(f"data/{n}.png", (99, 99, 99), n) for n in range(12)], "images", "contrastive"),
    (lambda: (coco_folder(), Path("people").rename("data")), "poses", "heatmaps"),
    (lambda: (Path("data").mkdir(), pack("data/clips.npz")), "keypoints", "classification"),
])  # fmt: skip
def test_a_new_recipe_fits_its_data(cli, make, use, task):
    make()
    assert cli("new", "recipe", "--data", "data").code == 0
    offline = ["teachers=null", "logits=null", "features=null", "deploy=null", "task.weight=1", "train.epochs=1"]
    resolved = Path(kdkit.run("recipe.yaml", offline)["run"], "recipe.yaml").read_text(encoding="utf-8")
    assert f"use: {use}" in resolved and f"use: {task}" in resolved
    kdkit.recipe.validation.load_recipe("recipe.yaml")
    assert "already exists" in cli("new", "recipe", "--data", "data").err


def test_data_that_no_source_reads_is_explained(cli):
    Path("notes.docx").write_bytes(b"")
    assert "as `images`: notes.docx is none of" in cli("new", "recipe", "--data", "notes.docx").err


def sentences():
    return {"use": "sentences", "path": pack("sentences.npz", classes=["a b", "b", "b a"], fps=3)}


def test_every_shipped_data_source_and_task_keeps_its_contract():
    class_folders()
    coco_folder()
    sources = {
        "dataset": {"train": POINTS["train"]},
        "images": {"path": "pets", "augment": {"mixup": 0.5, "cutmix": 0.5, "blur": 0.5}},
        "keypoints": {"path": pack()},
        "poses": {"path": "people"},
        "sentences": {"path": sentences()["path"]},
        "synthetic_poses": {"count": 20},
        "synthetic_shapes": {"count": 20, "size": 20},
        "synthetic_signs": {"classes": 2},
        "torchvision": {"dataset": "ImageFolder", "root": "pets"},
    }
    for name, component in Registry().components("data").items():
        testing.check_data_source(component, **sources[name])
    tasks = {
        "classification": {"data": SHAPES},
        "contrastive": {"data": SHAPES},
        "ctc": {"data": sentences(), "logits": (3, 12)},
        "heatmaps": {"data": FIGURES, "logits": (5, 8, 8)},
        "multilabel": {"data": POINTS | {"train": "support.own_code:flags"}},
        "regression": {"data": POINTS | {"train": "support.own_code:heights"}},
    }
    for name, component in Registry().components("task").items():
        testing.check_task(component, **tasks[name])


def test_every_shipped_model_and_head_keeps_its_contract():
    torch.onnx.export(own_code.oracle().eval(), (torch.zeros(1, 6),), "a.onnx")
    np.savez("a.npz", ids=[f"train/{n}" for n in range(96)], scores=np.random.default_rng(0).normal(size=(96, 3)))
    given = {
        name: {"data": DATA, "width": 0.25} for name in ("ctrgcn", "signconv", "slgcn", "stagcn", "stgcn", "tdgcn")
    }
    given |= {
        "hourglass": {"data": FIGURES, "width": 8, "depth": 1},
        "hourglass_branch": {"data": FIGURES, "student": HOURGLASS},
        "module": {"data": POINTS, "factory": "support.own_code:mlp"},
        "onnx": {"data": POINTS, "path": "a.onnx"},
        "resnet": {"data": SHAPES, "width": 8},
        "run": {"data": SHAPES, "path": kdkit.run(on_shapes())["run"]},
        "scores": {"data": POINTS, "path": "a.npz"},
    }
    with_their_libraries = {"huggingface", "timm", "torchvision"}  # in tests/vision
    for kind, check in (("teachers", testing.check_teacher), ("student", testing.check_student)):
        for name in Registry().components(kind).keys() - with_their_libraries:
            check(shipped(kind, name), **given[name])
    for name, component in Registry().components("head").items():
        data, student = (sentences(), "signconv") if name == "temporal" else (SHAPES, TINY_RESNET)
        testing.check_head(component, data, student, **{"branches": 2} if name == "projection" else {})


@pytest.mark.parametrize("name", Registry().components("deploy"))
def test_every_shipped_deployer_keeps_its_contract(name):
    testing.check_deployer(shipped("deploy", name), DATA, SMALL)


class Forgetful(Blobs):
    """Its views are not seeded."""

    def inputs(self, rows, draws, device):
        return super().inputs(rows, None, device) + (0 if draws is None else torch.randn(len(rows), 6))


class Drifting(Blobs):
    """Training scales what the device does not."""

    def inputs(self, rows, draws, device):
        return 2 * super().inputs(rows, draws, device)


class Naive(kdkit.LogitStrategy):
    """Takes the logarithm of a softmax."""

    name = "naive"

    def forward(self, step):
        teachers = step.teacher_logits.softmax(2)
        return kdkit.Loss((teachers * (teachers.log() - step.student.logits.log_softmax(1)[:, None])).mean())


class Greedy(kdkit.TeacherWeighting):
    """Its weights add up to the number of teachers."""

    name = "greedy"

    def weights(self, step):
        return torch.ones(step.teacher_logits.shape[:2])


class Documented(Perceptron):
    """A toy."""


class Undeclared(Probe):
    """Reads what it has not asked for."""

    def forward(self, step):
        return step.teachers["teacher0"].features["pooled"]


@pytest.mark.parametrize(
    ("check", "breach"),
    [
        (lambda: testing.check_data_source(Forgetful), "must not depend on its batch"),
        (lambda: testing.check_data_source(Drifting), "`Preparer` must give"),
        (lambda: testing.check_strategy(Naive), "not finite with {'teacher_scale': 120"),
        (lambda: testing.check_strategy(Greedy), "add up to 1"),
        (lambda: testing.check_strategy(Undeclared), "not in its `reads`"),
        (lambda: testing.check_teacher(Documented, POINTS, quirk="crowd"), "depend on its sample alone"),
        (lambda: testing.check_student(Documented, POINTS, quirk="random"), "depend on its sample alone"),
    ],
)
def test_the_checks_catch_breaches(check, breach):
    with pytest.raises(AssertionError) as raised:
        check()
    assert breach in str(raised.value)
