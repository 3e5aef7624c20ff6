"""The store and finished runs follow the code that really runs."""

import importlib
import os
import sys
from pathlib import Path

import pytest

import kdkit
from support.runs import on_points, same_weights, weights

NET = """
from torch import nn
class Net(nn.Linear):
    def __init__(self): super().__init__(6, 3)
    def forward(self, x): return super().forward({})
"""


@pytest.fixture(autouse=True)
def own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("blocks", "models", "models.blocks", "utils"):
        sys.modules.pop(name, None)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def train(out=None, factory="mine.py:Net", **changes):
    return kdkit.run(on_points(student={"use": "module", "factory": factory}, **changes), out=out)


def test_an_edit_in_a_namespace_package_retrains():
    write("mine.py", "from models.blocks import Net")
    write("models/blocks.py", NET.format("x"))
    before = train()
    assert train()["run"] == before["run"]
    write("models/blocks.py", NET.format("-2 * x"))
    assert not same_weights(weights(train()), weights(before))


def test_a_file_that_the_model_reads_retrains_it():
    write("mine.py", NET.format("x * float(__import__('pathlib').Path('scale.txt').read_text())"))
    write("scale.txt", "1")
    before = train()
    write("scale.txt", "-2")
    assert not same_weights(weights(train()), weights(before))


def test_a_module_that_was_edited_after_its_import_stores_nothing_under_the_new_source():
    write("mine.py", "from blocks import Net")
    write("blocks.py", NET.format("x"))
    sys.path.insert(0, os.getcwd())
    blocks = importlib.import_module("blocks")
    write("blocks.py", NET.format("-2 * x"))
    stale = train()
    importlib.reload(blocks)
    assert not same_weights(weights(train(factory="blocks:Net")), weights(stale))


def test_two_teachers_helpers_of_one_name_stay_apart():
    for folder, sign in (("a", 1), ("b", -1)):
        write(f"{folder}/utils.py", f"SIGN = {sign}")
        body = f"def forward(self, x):\n        import utils\n        return {5 * sign} * utils.SIGN * x[:, :3]"
        write(f"{folder}/model.py", f"import torch\nclass Net(torch.nn.Module):\n    {body}")
    teachers = {name: {"use": "module", "factory": f"{name}/model.py:Net", "pretrained": True} for name in "ab"}
    result = kdkit.run(on_points(teachers=teachers, logits="aver"))
    assert min(teacher["val"]["top1"] for teacher in result["teachers"].values()) > 0.9


def test_an_edit_that_changes_the_model_is_refused_and_a_comment_is_not():
    write("mine.py", NET.format("x"))
    result = train("run")
    write("mine.py", NET.format("x") + "# a comment")
    assert kdkit.evaluate("run", trust=True)["scores"]["student"]["val"] == result["student"]["val"]
    write("mine.py", NET.format("x.abs()"))
    for use in (kdkit.load, kdkit.evaluate, lambda run, trust: kdkit.deploy(run, "onnxruntime", trust=trust)):
        with pytest.raises(kdkit.KdkitError, match="has changed since training"):
            use("run", trust=True)
    Path("run/code.json").unlink()  # as in a run from 0.1.0
    with pytest.raises(kdkit.KdkitError, match="now scores"):
        kdkit.evaluate("run", trust=True)


def test_an_edit_to_the_preparation_is_refused():
    write("prepare.py", "def prepare(x): return x")
    kdkit.run(on_points(data=on_points()["data"] | {"prepare": "prepare.py:prepare"}), out="run")
    write("prepare.py", "def prepare(x): return -x")
    with pytest.raises(kdkit.KdkitError, match="now scores"):
        kdkit.deploy("run", "onnxruntime", trust=True)


def test_a_moved_project_still_loads():
    write("old/code/mine.py", NET.format("x"))
    result = train("old/runs/first", "old/code/mine.py:Net")
    Path("old").rename("new")
    assert kdkit.evaluate("new/runs/first", trust=True)["scores"]["student"]["val"] == result["student"]["val"]
    assert kdkit.run("new/runs/first/recipe.yaml")["student"] == result["student"]


def test_a_module_that_is_imported_by_name_and_a_setting_from_outside_retrain(monkeypatch):
    write("mine.py", NET.format("__import__('utils').SCALE * x"))
    write("utils.py", "SCALE = 1")
    before = train()
    write("utils.py", "SCALE = -2")
    assert not same_weights(weights(train()), weights(before))
    write(
        "env.py",
        NET.format("getattr(x, self.act)()").replace("(6, 3)", "(6, 3); self.act = environ['ACT']")
        + "from os import environ",
    )
    monkeypatch.setenv("ACT", "tanh")
    before = train(factory="env.py:Net")
    monkeypatch.setenv("ACT", "neg")
    assert not same_weights(weights(train(factory="env.py:Net")), weights(before))


def test_a_model_with_random_tensors_outside_its_weights_reloads_as_it_was_trained():
    write("mine.py", NET.format("x @ self.mix").replace("(6, 3)", "(6, 3); self.mix = nn.Linear(6, 6).weight.data"))
    result = train(seed=3)
    assert kdkit.evaluate(result["run"], trust=True)["scores"]["student"]["val"] == result["student"]["val"]


def test_an_environment_variable_that_forward_reads_retrains(monkeypatch):
    write("mine.py", NET.format("x * float(environ['GAIN'])") + "from os import environ")
    monkeypatch.setenv("GAIN", "1")
    before = train()
    monkeypatch.setenv("GAIN", "-2")
    assert not same_weights(weights(train()), weights(before))
