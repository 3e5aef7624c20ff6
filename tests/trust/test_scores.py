"""A score means what it says, and ordinary input ends in a result or a clear error."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import kdkit
from support import own_code
from support.runs import on_points


def linear(weight, bias=0.0):
    layer = nn.Linear(*torch.as_tensor(weight).shape[::-1])
    layer.weight.data, layer.bias.data[:] = torch.as_tensor(weight).float(), torch.as_tensor(bias)
    return layer


@pytest.mark.parametrize(
    ("targets", "kind", "names", "expected"),
    [
        ([-1, 1, 1], "classes", None, [0, 1, 1]),
        ([-1.0, 1.0], "classes", ["no", "yes"], [0, 1]),
        ([-1, 0, 1], "classes", ["bad", "neutral", "good"], [0, 1, 2]),
        ([[-1, 1], [1, 1]], "labels", None, [[0, 1], [1, 1]]),
    ],
)
def test_minus_one_is_a_class_where_it_cannot_mean_no_label(targets, kind, names, expected):
    encoded, labelled, _ = kdkit.encode_targets(targets, kind, names, "data")
    assert (encoded.tolist(), labelled.all()) == (expected, True)


def test_a_table_of_minus_one_and_plus_one_has_two_classes():
    assert kdkit.read_table(b"path,label\na,-1\nb,+1\nc,\nd,1.0", "t", ["label"]).labels(1) == ["-1", "1", "", "1"]
    assert kdkit.read_table(b"path,label\na,-1\nb,1\nc,0", "t", ["label"]).labels(1) == ["", "1", "0"]


def test_held_out_samples_without_labels_are_counted():
    x, y = torch.randn(90, 6), torch.arange(90) % 3 - 1
    result = kdkit.distill(nn.Linear(6, 2), None, (x[:60], y[:60]), (x[60:], y[60:]), epochs=1)[1]
    assert result["data"]["caveats"][0].endswith(": 10.")


def test_without_labels_the_student_is_scored_by_agreement():
    x, teacher = torch.randn(400, 6), own_code.oracle()
    student, result = kdkit.distill(
        nn.Linear(6, 3), teacher, list(x[:300]), list(x[300:]), classes="abc", epochs=8, lr=0.1, deploy="onnxruntime"
    )
    agreement = (student(x[300:]).argmax(1) == teacher(x[300:]).argmax(1)).double().mean().item()
    assert result["student"]["val"] == {"agreement": agreement}
    assert agreement > 0.8
    assert result["deploy"][0]["val"] == {}
    assert "val" not in result["teachers"]["teacher1"]


def test_guessing_is_judged_by_every_class_and_a_missed_one_is_diagnosed():
    x = torch.randn(3000, 1)
    y = (x[:, 0] > 2.2).long()
    data, constant = [(x[:2000], y[:2000]), (x[2000:], y[2000:])], linear([[0], [0]], [5, 0])
    cautious = linear([[0], [10]], [0, -16])  # less accurate than always saying 0
    result = kdkit.distill(constant, cautious, *data, epochs=1, lr=1e-6)[1]
    assert result["teachers"]["teacher1"]["val"]["top1"] < result["student"]["val"]["top1"]
    assert "balanced accuracy is 0.5000" in result["diagnosis"][-1]["evidence"]
    with pytest.raises(kdkit.KdkitError, match="no better than guessing"):
        kdkit.distill(cautious, constant, *data, epochs=1)


def test_bfloat16_does_not_round_quantities():
    x = torch.randn(300, 2)
    teacher, student = linear([[3, 0]], 2000), linear([[0, 0]], 2000)
    keys = {"task": {"use": "regression", "weight": 0}, "precision": "bf16", "lr": 0.3, "weight_decay": 0}
    result = kdkit.distill(student, teacher, (x, teacher(x).detach()), epochs=20, **keys)[1]
    assert result["student"]["val"]["mae"] < 0.05  # bfloat16's steps are 8 wide here


def test_no_batch_is_left_with_one_sample():
    train, val = own_code.points(31), own_code.more_points()
    assert kdkit.distill(own_code.mlp(), None, train, val, epochs=1, batch_size=2)[1]["student"]["epoch"] == 1
    with pytest.raises(kdkit.KdkitError, match=r"fails on one sample.*more than 1 value"):
        kdkit.distill(own_code.mlp(), None, train, val, epochs=1, batch_size=1)


@pytest.mark.filterwarnings("ignore")
def test_a_quantised_teacher_teaches():
    teacher = torch.ao.quantization.quantize_dynamic(own_code.oracle())
    result = kdkit.distill(nn.Linear(6, 3), teacher, own_code.points(), epochs=1, precision="bf16")[1]
    assert result["teachers"]["teacher1"]["val"]["top1"] > 0.9


def test_a_sample_whose_outputs_are_not_finite_is_named():
    class Logarithm(nn.Linear):
        def forward(self, x):
            return super().forward((x + 10).log())

    val = own_code.more_points()
    val.tensors[0][7, 0] = -11
    with pytest.raises(kdkit.KdkitError, match="not finite for val/7"):
        kdkit.distill(Logarithm(6, 3), None, own_code.points(), val, epochs=1)


def test_eval_refuses_a_run_that_has_no_student_yet(cli):
    kdkit.run(on_points(), out="run")
    for name in ("student.safetensors", "result.json"):
        Path("run", name).unlink()
    assert (done := cli("eval", "run", "--trust")).code == 2
    assert "no trained student" in done.err


def test_identical_samples_are_named_as_the_cause():
    np.savez("black.npz", images=np.zeros((20, 8, 8), np.uint8), labels=np.arange(20) % 2)
    with pytest.raises(kdkit.KdkitError, match="all 20 samples are the same"):
        kdkit.check({"data": {"use": "images", "path": "black.npz"}, "student": "resnet"})
