"""A model that was trained elsewhere is the one that is scored, on inputs like those that it was trained on."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import kdkit
from support import own_code
from support.clips import pack
from support.runs import SMALL, TINY_RESNET, alone, on_points, own, plan_of, refusal

WRAPPER = """
import onnxruntime, torch
class Wrapper(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.session = onnxruntime.InferenceSession("outside.onnx")
    def forward(self, x): return torch.tensor(self.session.run(None, {"x": x.numpy()})[0])
"""


class AlwaysDropping(torch.nn.Linear):
    def __init__(self):
        super().__init__(6, 3)

    def forward(self, x):
        return super().forward(torch.nn.functional.dropout(x))


@pytest.mark.parametrize(
    "teacher", [{"use": "run", "path": "first"}, SMALL | {"checkpoint": "first/student.safetensors"}]
)
def test_a_sign_teacher_keeps_its_number_of_frames(teacher):
    data = {"use": "keypoints", "path": pack()}
    kdkit.run(alone(data=data | {"frames": 8}), out="first")
    plan = plan_of(alone(data=data | {"frames": 16}, teachers={"t": teacher | {"expect": 0}}, logits="aver"))
    inputs = [data.plain(np.arange(1)).inputs for data in (plan.profiles["t"].data, plan.data)]
    assert [x.shape[2] for x in inputs] == [8, 16]


def test_an_image_model_keeps_its_range_of_pixels_and_its_stride():
    images = np.random.default_rng(0).integers(0, 4096, (40, 32, 32)).astype(np.uint16)
    recipe = {"data": {"use": "images", "path": "deep.npz"}, "student": TINY_RESNET, "train": {"epochs": 1}}
    np.savez("deep.npz", images=images, labels=np.arange(40) % 2)
    kdkit.run(recipe, out="first")
    built = kdkit.build_model(TINY_RESNET | {"checkpoint": "first/student.safetensors"}, kdkit.DataSpec(["0", "1"]))
    torch.testing.assert_close(built.bare()(x := torch.randn(2, 3, 32, 32)), kdkit.load("first")(x))

    images[0, 0] = 5000
    np.savez("deep.npz", images=images, labels=np.arange(40) % 2)
    recipe |= {"teachers": {"t": {"use": "run", "path": "first", "expect": 0}}, "logits": "aver"}
    assert "had the pixel_range [0, 4095], and this data gets [0, 8191]" in refusal(recipe)
    assert kdkit.check(recipe, ["data.pixel_range=[0,4095]"])


def test_a_teacher_that_wraps_another_runtime_is_scored_afresh_when_its_file_changes():
    Path("wrapper.py").write_text(WRAPPER, encoding="utf-8")
    teacher = {"use": "module", "factory": "wrapper.py:Wrapper", "pretrained": True, "expect": 0}
    scores = []
    for order in ("0, 1, 2", "1, 2, 0"):
        graph = f"""<ir_version: 8, opset_import: ["": 13]> g (float[n, 6] x) => (float[n, 3] y)
            <int64[3] order = {{{order}}}> {{ y = Gather<axis = 1>(x, order) }}"""
        onnx.save(onnx.parser.parse_model(graph), "outside.onnx")
        scores.append(kdkit.run(on_points(teachers={"t": teacher}, logits="aver"))["teachers"]["t"]["val"]["top1"])
    assert scores == [1, 0]


def test_eval_refuses_a_teacher_whose_checkpoint_was_overwritten():
    torch.save(own_code.oracle().state_dict(), "best.pt")
    run = kdkit.run(on_points(teachers={"t": own("oracle") | {"checkpoint": "best.pt"}}, logits="aver"))["run"]
    assert kdkit.evaluate(run, models=["teachers/t"], trust=True)["scores"]["teachers/t"]["val"]["top1"] == 1
    torch.save(own_code.oracle((1, 2, 0)).state_dict(), "best.pt")
    with pytest.raises(kdkit.KdkitError, match=r"best\.pt has changed since the run"):
        kdkit.evaluate(run, models=["teachers/t"], trust=True)


def test_a_student_that_is_random_in_eval_mode_is_refused_before_training():
    assert "F.dropout" in refusal(on_points(student={"use": "module", "factory": f"{__file__}:AlwaysDropping"}))
