"""The CPU runtimes really run here, and the shared check catches a deployer that is wrong."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import kdkit
from support.clips import random_clip
from support.runs import DATA, ROOT, TOYS, TRAIN, alone, distilled, entries, refusal, toy


@pytest.mark.parametrize("student", ["stagcn", "signconv"])
@pytest.mark.parametrize("size", ["m", "s"])
def test_every_student_runs_on_every_cpu_runtime(student, size):
    deployers = [{"use": use, "check_samples": 40} for use in ("onnxruntime", "openvino", "ncnn")]
    result = kdkit.run(alone(data=DATA | {"frames": 13}, student={"use": student, "size": size}, deploy=deployers))
    for bundle in result["deploy"]:
        assert (bundle["ran"], bundle["agreement"], bundle["val"]) == (True, 1, result["student"]["val"])
        assert bundle["output_error"] < 1e-4
        predictor, clips = kdkit.Predictor(Path(result["run"], bundle["path"])), [random_clip(n) for n in range(40)]
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(predictor.predict, clips)) == predictor.predict_many(clips)


@pytest.mark.parametrize("teacher", ["stgcn", "slgcn", "tdgcn"])  # TD-GCN has all of CTR-GCN's layers
def test_a_teachers_architecture_deploys_as_a_student(teacher):
    deployers = [{"use": use, "check_samples": 0} for use in ("onnxruntime", "tensorrt")]
    deployers[1]["precision"] = "fp32"
    result = kdkit.run(alone(student={"use": teacher, "width": 0.25}, train=TRAIN | {"epochs": 1}, deploy=deployers))
    assert [bundle["agreement"] for bundle in result["deploy"]] == [1, 1]


@pytest.mark.parametrize("use", ["onnxruntime", "openvino"])
def test_int8_is_smaller_is_measured_and_is_held_to_its_limits(use, monkeypatch):
    asked, samples = [], kdkit.Export.samples
    monkeypatch.setattr(kdkit.Export, "samples", lambda self, split, n: asked.append(split) or samples(self, split, n))
    full, small = ({"use": use, "precision": name, "check_samples": 200, "max_drop": 0.05} for name in ("fp32", "int8"))
    result = kdkit.run(alone(student="signconv", train=TRAIN | {"epochs": 15, "keep": "last"}, deploy=[full, small]))
    full, small = result["deploy"]
    assert small["bytes"] < 0.4 * full["bytes"]
    assert 10 * full["output_error"] < small["output_error"]
    assert abs(small["change"]) <= 0.05
    assert set(asked) == {"train"}


@pytest.mark.parametrize("use", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("student", ["stagcn", "signconv"])
def test_dynamic_batches_and_frames_match_pytorch(use, student):
    deployer = {"use": use, "max_batch": 3, "frames": [3, 30], "check_samples": 0}
    result = kdkit.run(alone(student={"use": student, "size": "s"}, deploy=deployer))
    clips = torch.randn(2, 3, 17, 27, 1)
    outputs = kdkit.Predictor(Path(result["run"], "deploy", use)).infer(clips.numpy())
    np.testing.assert_allclose(outputs, kdkit.load(result["run"])(clips).detach(), atol=1e-4, rtol=1e-4)


def test_the_export_holds_the_student_alone():
    taught, plain = (kdkit.run(make(deploy={"use": "onnxruntime", "check_samples": 0})) for make in (distilled, alone))
    one, other = (onnx.load(Path(r["run"], "deploy/onnxruntime/model.onnx")) for r in (taught, plain))
    assert [node.name for node in one.graph.node] == [node.name for node in other.graph.node]
    assert [(entry.domain, entry.version) for entry in one.opset_import] == [("", 13)]


def with_quirk(quirk, **deployer):
    return toy(student={"use": "perceptron", "quirk": quirk}, deploy={"use": "onnxruntime"} | deployer)


def test_an_export_that_ignores_its_input_fails_and_leaves_no_bundle_but_keeps_the_student():
    message = refusal(with_quirk("unfaithful"), out="run")
    assert all(cause in message for cause in ("`min_agreement`", "`max_drop`", "outputs differ"))
    assert not list(Path("run/deploy").iterdir())
    result = json.loads(Path("run/result.json").read_bytes())
    assert result["student"]["val"]["top1"] > 0.6
    assert "`min_agreement`" in result["deploy"][0]["error"]
    assert "`min_agreement`" in refusal(with_quirk("unfaithful"), out="run")


def test_a_model_that_is_wrong_at_another_batch_size_fails():
    assert "at shape [4, 6]" in refusal(with_quirk("batch", max_batch=4))


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        (with_quirk("branches"), "depends on the values of its input"),
        (with_quirk("samples", opset=13), "cannot be exported to ONNX opset 13"),
        (with_quirk("samples", use="ncnn"), "GridSample is not in this opset"),
        (with_quirk("power", use="ncnn"), "ncnn cannot run this student"),
        (with_quirk("picks", use="ncnn"), "ncnn cannot run this student"),
        (with_quirk("none", frames=[2, 9]), "time axis"),
        (with_quirk("none", precision="int8"), "no layer large enough"),
        (alone(deploy={"use": "onnxruntime", "frames": [10, 20]}), "must include the 8"),
    ],
)
def test_what_cannot_be_deployed_is_refused_before_training(recipe, cause):
    assert cause in refusal(recipe)
    assert not entries("models")


def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pnnx", None)
    assert 'pip install ".[ncnn]"' in refusal(toy(deploy="ncnn"))


def test_a_third_party_deployer_gets_the_bundle_and_the_shared_check():
    example = ROOT / "examples" / "kdkit-pt2" / "pt2"
    result = kdkit.run(toy(plugins=[TOYS, str(example)], deploy="pt2"))
    assert (result["deploy"][0]["ran"], result["deploy"][0]["agreement"]) == (True, 1)

    shutil.copytree(example, "edited")
    Path("edited/backend.py").write_bytes(
        (example / "backend.py").read_bytes().replace(b".numpy()", b".numpy()[:, ::-1]")
    )
    assert "agrees with PyTorch on" in refusal(toy(plugins=[TOYS, "edited"], deploy="pt2"))


@pytest.mark.parametrize("line", ["import kdkit", "from kdkit.errors import suggest", "from . import backend"])
def test_edge_code_that_imports_what_the_device_lacks_is_refused_before_training(line):
    shutil.copytree(ROOT / "examples" / "kdkit-pt2" / "pt2", "edited")
    Path("edited/backend.py").write_text(f"def late():\n    {line}", encoding="utf-8")
    assert "backend.py:2 imports code that is not copied" in refusal(toy(plugins=[TOYS, "edited"], deploy="pt2"))
    assert not entries("models")
