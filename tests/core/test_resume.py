"""A run that is stopped anywhere, and started again, ends with the weights of one that was not."""

from pathlib import Path

import pytest
from filelock import FileLock

import kdkit
from support.runs import (
    TOYS,
    TRAIN,
    assert_same_training,
    distilled,
    history,
    refusal,
    same_weights,
    teacher,
    toy,
    weights,
    write_recipe,
)

MODELS = ("student", "baseline", "teachers/a", "teachers/b")
# Dropout, DropGraph, momentum, a moving average, a gate and projectors all have state that must survive.
RECIPE = distilled(
    plugins=[TOYS],
    teachers={
        "a": teacher(1),
        "b": {"use": "slgcn", "width": 0.25, "expect": 0, "train": TRAIN | {"optimizer": "sgd"}},
    },
    train=TRAIN | {"views": 2, "ema": 0.9},
    baseline=True,
    deploy={"use": "onnxruntime", "check_samples": 0},
)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("whole"))
        return kdkit.run(RECIPE, out=Path("run").absolute())


def assert_same_run(result, expected):
    assert_same_training(result, expected, MODELS)
    assert result["deploy"][0]["agreement"] == 1


def test_ctrl_c_at_every_stage(uninterrupted, monkeypatch, cli):
    for moment in (
        "run_started",
        "teachers/a:1",
        "teachers/b:2",
        "teacher_outputs",
        "student:1",
        "baseline:1",
        "deploy",
    ):
        monkeypatch.setenv("STOP_AT", moment)
        stopped = cli("run", write_recipe(RECIPE))
        assert (stopped.code, "The same command resumes" in stopped.err) == (130, True)
    monkeypatch.delenv("STOP_AT")
    assert_same_run(kdkit.run("recipe.yaml"), uninterrupted)


def interrupt(monkeypatch, recipe, moment, **keywords):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("STOP_AT", moment)
        kdkit.run(recipe, **keywords)


def test_finished_epochs_are_not_trained_again(monkeypatch):
    interrupt(monkeypatch, toy(), "student:1")
    from kdkit.training.fit import Trainer

    trained, train_epoch = [], Trainer.train_epoch
    monkeypatch.setattr(Trainer, "train_epoch", lambda self, n, *rest: trained.append(n) or train_epoch(self, n, *rest))
    assert len(history(kdkit.run(toy()))) == 3
    assert trained == [1, 2]


def test_a_truncated_checkpoint_starts_that_training_again(monkeypatch):
    interrupt(monkeypatch, toy(), "student:2")
    (checkpoint,) = Path(".kdkit").rglob("checkpoint.pt")
    checkpoint.write_bytes(checkpoint.read_bytes()[:900])
    resumed = kdkit.run(toy())
    monkeypatch.setenv("KDKIT_STORE", "other")
    assert same_weights(weights(resumed), weights(kdkit.run(toy(), out="fresh")))


def test_a_resumed_run_keeps_its_choice_of_views(monkeypatch):
    recipe = toy(teachers={"a": {"use": "perceptron", "train": TRAIN}}, logits="aver", train=TRAIN | {"epochs": 13})
    interrupt(monkeypatch, recipe, "student:1")
    monkeypatch.setattr("kdkit.store.entries.Store.free_bytes", lambda _: 0)
    assert kdkit.run(recipe)["views"] == 12
    assert kdkit.run(recipe, ["seed=1"])["views"] == "live"


def test_a_folder_with_anything_else_in_it_is_refused_and_left_alone(monkeypatch):
    interrupt(monkeypatch, toy(), "student:1", out="run")
    Path("mine").mkdir()
    Path("mine/recipe.yaml").write_bytes(b"precious")
    before = {file: file.read_bytes() for folder in ("run", "mine") for file in Path(folder).iterdir()}
    assert "holds another run" in refusal(toy(seed=1), out="run")
    assert "not empty" in refusal(toy(), out="mine")
    assert {file: file.read_bytes() for folder in ("run", "mine") for file in Path(folder).iterdir()} == before


def test_a_folder_in_use_is_refused():
    Path("run").mkdir()
    with FileLock("run/.lock"):
        assert "in use" in refusal(toy(), out="run")
