"""A checkpoint loads exactly, or the run stops."""

import os
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch

import kdkit
from support.clips import pack
from support.runs import SMALL, TRAIN, alone, entries, refusal, same_weights, toy, weights


@pytest.fixture
def trained():
    return kdkit.run(toy(train=TRAIN | {"lr": 0.05, "epochs": 8}))


def with_teacher(checkpoint, **keys):
    return toy(teachers={"a": {"use": "perceptron", "checkpoint": checkpoint, **keys}}, logits="aver")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        lambda state: {f"module._orig_mod.{key}": value for key, value in state.items()},
        lambda state: {"epoch": 3, "state_dict": {f"model.{key}": value for key, value in state.items()}},
        lambda state: {"model_state": state, "best": np.float64(0.9), "args": Namespace(data=Path("x"))},
        lambda state: {key: value for key, value in state.items() if "num_batches" not in key},
    ],
)
def test_a_loaded_teacher_scores_what_it_did_when_saved(trained, wrap):
    torch.save(wrap(weights(trained)), "saved.pt")
    assert kdkit.run(with_teacher("saved.pt"))["teachers"]["a"]["test"] == trained["student"]["test"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda state: {key: value for key, value in state.items() if key != "fc.bias"}, "missing: fc.bias"),
        (lambda state: state | {"extra": torch.ones(1)}, "unexpected: extra"),
        (lambda state: state | {"fc.bias": torch.ones(7)}, "fc.bias is [7], not [3]"),
        (lambda state: state | {"fc.bias": torch.full([3], torch.nan)}, "not finite: fc.bias"),
        (lambda state: {}, "has none"),
        (lambda state: [1, 2], "needs one state dict"),
    ],
)
def test_a_mismatched_checkpoint_stops_the_run_before_any_training(trained, spoil, cause):
    torch.save(spoil(weights(trained)), "saved.pt")
    recipe = with_teacher("saved.pt")
    recipe["teachers"] = {"first": {"use": "perceptron", "train": TRAIN}} | recipe["teachers"]
    for message in (refusal(recipe), refusal(toy(student={"use": "perceptron", "checkpoint": "saved.pt"}))):
        assert "saved.pt" in message
        assert cause in message
    assert len(entries("models")) == 1


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_reading_weights_runs_no_code():
    torch.save({"fc.bias": MakesAFolder()}, "saved.pt")
    Path("cut.safetensors").write_bytes(b"\x10\0\0")
    for name in ("saved.pt", "cut.safetensors"):
        assert f"{name} cannot be read as weights" in refusal(with_teacher(name))
    assert not Path("ran").exists()


def test_weights_that_fit_in_shape_but_not_in_meaning_are_refused():
    data = {"use": "keypoints", "path": pack(), "frames": 8}
    saved = kdkit.run(alone(data=data, student=SMALL | {"streams": ["bone"]}))["run"] + "/student.safetensors"
    student = SMALL | {"checkpoint": saved, "streams": ["bone"]}
    assert "streams = ['bone'], not ['joint']" in refusal(alone(data=data, student=student | {"streams": ["joint"]}))


def test_a_student_starts_from_its_checkpoint(trained):
    student = {"use": "perceptron", "checkpoint": trained["run"] + "/student.safetensors"}
    continued = kdkit.run(toy(student=student, train=TRAIN | {"lr": 1e-30, "freeze": "backbone"}))
    assert same_weights(weights(continued), weights(trained))


def test_expect_stops_the_run_and_a_lower_bar_reuses_the_teacher():
    recipe = toy(teachers={"a": {"use": "perceptron", "train": TRAIN, "expect": 1.01}}, logits="aver")
    assert "below the 1.01 that the recipe expects" in refusal(recipe)
    assert len(entries("models")) == 1
    kdkit.run(recipe, ["teachers.a.expect=0.1"])
    assert len(entries("models")) == 2


def test_a_loaded_teacher_that_only_guesses_stops_the_run(trained):
    state = weights(trained)
    torch.save(state | {key: state[key].roll(1, 0) for key in ("fc.weight", "fc.bias")}, "saved.pt")
    assert "no better than guessing" in refusal(with_teacher("saved.pt"))
    assert kdkit.run(with_teacher("saved.pt", expect=0))["teachers"]["a"]["val"]["top1"] < 0.2
