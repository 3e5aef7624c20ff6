import math
from pathlib import Path

import pytest
import torch

import kdkit
from support.runs import TRAIN, distilled, history, refusal, same_weights, toy, weights

TAUGHT = {"a": {"use": "perceptron", "train": TRAIN | {"lr": 0.05}}}


def training(**changes):
    """One step an epoch, so that the log shows every step."""
    return {"epochs": 6, "batch_size": 48, "lr": 0.1, "warmup": 0, "device": "cpu", "keep": "last"} | changes


def logged(result, name):
    return [record[name] for record in history(result)]


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"schedule": "constant", "warmup": 3}, [1 / 3, 2 / 3, 1, 1, 1, 1]),
        ({"schedule": "step", "milestones": [2, 5], "gamma": 0.5}, [1, 1, 0.5, 0.5, 0.5, 0.25]),
        ({"schedule": "cosine", "warmup": 2}, [0.5, 1, 1, 0.8536, 0.5, 0.1464]),
        ({"schedule": "restarts", "restart_every": 3}, [1, 0.75, 0.25, 1, 0.75, 0.25]),
    ],
)
def test_schedules(settings, shares):
    rates = logged(kdkit.run(toy(train=training(**settings))), "lr")
    assert rates == pytest.approx([0.1 * share for share in shares], abs=1e-5)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_both_optimisers_learn(optimizer):
    assert kdkit.run(toy(train=training(optimizer=optimizer, epochs=25)))["student"]["test"]["top1"] > 0.85


def learned(result):
    return {key: value for key, value in weights(result).items() if key.endswith(("weight", "bias"))}


def test_clipping_bounds_the_step():
    plain = training(epochs=1, optimizer="sgd", momentum=0, weight_decay=0, lr=1.0)
    start, moved = (learned(kdkit.run(toy(train=plain | {"clip": clip}))) for clip in (1e-12, 0.01))
    assert math.sqrt(sum((moved[key] - start[key]).square().sum() for key in start)) == pytest.approx(0.01, rel=1e-3)


def test_ema_keeps_the_moving_average():
    steps = [learned(kdkit.run(toy(train=training(epochs=n, schedule="constant")))) for n in (1, 2, 3)]
    start = learned(kdkit.run(toy(train=training(epochs=1, lr=1e-20))))
    averaged = learned(kdkit.run(toy(train=training(epochs=3, schedule="constant", ema=0.2))))
    for key, expected in start.items():
        for decay, step in zip((0.1, 2 / 11, 0.2), steps, strict=True):
            expected = decay * expected + (1 - decay) * step[key]
        torch.testing.assert_close(averaged[key], expected)


def test_the_best_epoch_is_chosen_on_validation_data():
    misled = {"teachers": {"wrong": {"use": "answers", "shift": 1, "expect": 0}}}
    misled["logits"] = {"use": "aver", "weight": {"start": 0, "end": 5}}
    result = kdkit.run(toy(**misled, train=training(epochs=20, keep="best", schedule="constant")))
    scores = logged(result, "val.top1")
    assert scores[-1] < max(scores) == result["student"]["val"]["top1"] == scores[result["student"]["epoch"] - 1]


def test_weights_follow_their_ramps():
    logits = {"use": "probe", "weight": {"start": 2, "end": 0, "until": 0.8}}
    task = {"weight": {"start": 0, "end": 1, "shape": "cosine"}}
    records = history(kdkit.run(toy(teachers=TAUGHT, logits=logits, task=task, train=training())))
    for record, taught, labels in zip(
        records, [2, 1.5, 1, 0.5, 0, 0], [0, 0.0955, 0.3455, 0.6545, 0.9045, 1], strict=True
    ):
        expected = taught * record["loss.logits.probe"] + labels * record["loss.task"]
        assert record["loss"] == pytest.approx(expected, abs=1e-3)
    assert [record["logits.probe.progress"] for record in records] == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1])


def test_weight_zero_is_plain_training():
    off = {"logits": {"use": "mag", "weight": 0}, "features": {"use": "static_average", "weight": 0}}
    result = kdkit.run(toy(teachers=TAUGHT, **off, baseline=True, train=TRAIN | {"views": "live", "clip": None}))
    assert same_weights(weights(result), weights(result, "baseline"))


def test_strategies_get_float32_under_mixed_precision():
    mixed, plain = (
        kdkit.run(toy(teachers=TAUGHT, logits="probe", train=TRAIN | {"precision": name})) for name in ("bf16", "fp32")
    )
    assert logged(mixed, "logits.probe.float32") == [1, 1, 1]
    assert logged(mixed, "loss") != logged(plain, "loss") == pytest.approx(logged(mixed, "loss"), rel=0.05)


def test_a_loss_that_is_not_finite_stops_the_run_names_the_term_and_keeps_a_good_checkpoint():
    message = refusal(toy(teachers=TAUGHT, logits=["aver", {"use": "probe", "fault": "nan"}], train=training()))
    assert "not finite in epoch 4: loss.logits.probe." in message
    assert not list(Path("runs").glob("*/student.safetensors"))
    student = {"use": "perceptron", "checkpoint": message.partition("Epoch 3 is kept as a checkpoint: ")[2]}
    assert kdkit.run(toy(student=student))["student"]["val"]["top1"] > 0.6


def test_freezing_a_checkpoints_backbone_trains_a_new_head_alone():
    first = kdkit.run(toy())
    student = {"use": "perceptron", "head": {"use": "mlp", "hidden": 5}}
    assert "backbone would be random" in refusal(toy(student=student, train=training(freeze="backbone")))
    student["checkpoint"] = first["run"] + "/student.safetensors"
    short, long = (
        weights(kdkit.run(toy(student=student, train=training(epochs=n, freeze="backbone")))) for n in (1, 3)
    )
    for key, tensor in long.items():
        assert (
            not torch.equal(tensor, short[key]) if key.startswith("fc.") else torch.equal(tensor, weights(first)[key])
        )
    assert short["fc.layers.0.weight"].shape == (5, 8)
    assert "missing: fc.layers" in refusal(toy(teachers={"untrained_head": student}, logits="aver"))


def test_a_run_leaves_the_callers_random_stream_alone():
    state = torch.get_rng_state()
    kdkit.run(toy())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("precision", ["auto", "fp16", "fp32"])
def test_distillation_on_a_gpu(precision):
    train = TRAIN | {"device": "cuda", "precision": precision, "views": 2, "epochs": 30, "ema": 0.9}
    result = kdkit.run(distilled(train=train, deploy="onnxruntime"))
    assert result["student"]["val"]["top1"] > 0.5
    assert result["deploy"][0]["agreement"] == 1
