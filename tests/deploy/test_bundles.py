"""What every bundle offers."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import kdkit
from support.bundles import run_py
from support.clips import inputs, open_source, pack, random_clip
from support.runs import ROOT


@pytest.fixture
def bundle(run):
    return Path(shutil.copytree(run / "deploy/onnxruntime", "a copy [1]"))


def pytorch_confidences(run):
    with torch.no_grad():
        return kdkit.load(run)(inputs(open_source(pack(), frames=8), range(24))).softmax(1)


def test_a_copied_bundle_works_without_torch_or_kdkit(bundle, run):
    expected = pytorch_confidences(run)
    assert (done := run_py(bundle)).returncode == 0
    assert "OK: 16 samples" in done.stdout
    assert "ok      ONNX Runtime" in run_py(bundle, "doctor").stdout
    predictions = [item["prediction"] for item in json.loads(run_py(bundle, "predict", "clips.npz", "--json").stdout)]
    assert [item["label"] for item in predictions] == [["one", "two", "üç"][index] for index in expected.argmax(1)]
    assert [item["confidence"] for item in predictions] == pytest.approx(expected.amax(1).tolist(), abs=1e-4)
    assert len({item["label"] for item in predictions}) == 3


def test_an_application_imports_one_class(bundle, run):
    np.save("clip.npy", random_clip(0, 5))
    lines = (bundle / "README.md").read_text(encoding="utf-8").partition("`sys.path`:")[2].splitlines()[:7]
    code = "import numpy; folder = '.'; raw_sample = numpy.load('../clip.npy')\n" + "\n".join(
        line[4:] for line in lines
    )
    done = subprocess.run(
        [sys.executable, "-c", code + "\nprint(prediction['index'])"], cwd=bundle, capture_output=True
    )
    assert int(done.stdout) == pytorch_confidences(run)[0].argmax()


def test_the_edge_code_is_copied_verbatim(bundle):
    sources = {"predictor.py": "kdkit/edge/predictor.py", "data/preparer.py": "plugins/kdkit_skeleton/edge/preparer.py"}
    for copy, source in sources.items():
        assert (bundle / "kdkit_runtime" / copy).read_bytes() == (ROOT / source).read_bytes()


def test_predict_reads_each_clip_format_and_names_every_bad_file(bundle, cli):
    clip = random_clip(3)
    np.save("a.npy", np.asfortranarray(clip, np.float64))
    np.savez("b.npz", keypoints=clip[..., ::-1], channels=["y", "x"])
    Path("C.JSON").write_text(json.dumps(clip.tolist()).replace("NaN", "null"), encoding="utf-8-sig")
    np.save("short.npy", clip[:, :5])
    np.save("pickled.npy", np.array([{}]))
    Path("empty.json").touch()

    done = cli("predict", bundle, "short.npy", "a.npy", "b.npz", "pickled.npy", "C.JSON", "empty.json", "gone.npy")

    assert done.code == 2
    names, answers = zip(*(line.split("\t") for line in done.out.splitlines()), strict=True)
    assert (names, len(set(answers))) == (("a.npy", "b.npz", "C.JSON"), 1)
    assert "short.npy cannot be read: it has 5 joints" in done.err
    assert all(f"{name} cannot be read" in done.err for name in ("pickled.npy", "empty.json", "gone.npy"))


@pytest.mark.parametrize("name", ["model.onnx", "samples.npz", "kdkit_runtime/task.py", "manifest.json"])
def test_a_damaged_bundle_is_refused_by_checksum(bundle, cli, name):
    contents = (bundle / name).read_bytes()
    (bundle / name).write_bytes(contents.replace(b'"two"', b'"too"') if name == "manifest.json" else contents[:-1])
    for done in (cli("bench", bundle), cli("predict", bundle, pack())):
        assert (done.code, f"wrong checksum: {name}" in done.err) == (2, True)
    assert run_py(bundle, "check").returncode == 2


@pytest.mark.parametrize("name", ["commands.py", "manifest.py", "predictor.py", "samples.py"])
def test_a_bundle_whose_own_code_is_cut_short_says_so(bundle, name):
    file = bundle / "kdkit_runtime" / name
    file.write_bytes(file.read_bytes()[:500])
    done = run_py(bundle, "check")
    assert (done.returncode, "is damaged; copy it again" in done.stderr) == (2, True)


def test_an_output_that_is_not_finite_is_refused(bundle):
    with pytest.raises(kdkit.BundleError, match="not finite"):
        kdkit.Predictor(bundle).infer(np.full((1, 3, 8, 27, 1), np.inf))


def test_a_shape_that_the_bundle_does_not_take_is_refused(bundle):
    with pytest.raises(kdkit.BundleError, match=r"takes \[1, 3, 8, 27, 1\]"):
        kdkit.Predictor(bundle).predict({"keypoints": random_clip(0), "resample_to": 9})


def test_bench_times_each_stage(bundle, cli):
    report = json.loads(cli("bench", bundle, "--seconds", 0.1, "--json").out)
    for stage in ("prepare", "inference", "postprocess"):
        assert 0 < report[stage]["median_ms"] <= report[stage]["p99_ms"]
        assert report[stage]["median_ms"] < report["total"]["median_ms"]
    assert (report["watts"], report["fps_per_watt"], report["power_mode"]) == (None, None, None)
    assert "Power: unknown" in run_py(bundle, "bench", "--seconds", "0.05").stdout


def test_doctor_survives_a_numpy_that_kills_python_and_says_which_to_install(bundle):
    Path("broken").mkdir()
    Path("broken/numpy.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGILL)", encoding="utf-8")
    done = run_py(bundle, "doctor", PYTHONPATH=str(Path("broken").absolute()))
    assert (done.returncode, "MISSING NumPy" in done.stdout) == (1, True)
    assert sys.platform == "win32" or "numpy==1.19.4" in done.stdout


def test_deploy_adds_a_bundle_and_replaces_only_one_with_the_same_options(run, cli):
    (run / "deploy/onnxruntime/my_app.py").touch()
    for arguments in (["onnxruntime", "threads=2"], ["onnxruntime", "threads=2"], [run / "deploy/onnxruntime"]):
        assert cli("deploy", run, "--to", *arguments).code == 0
    assert (run / "deploy/onnxruntime/my_app.py").exists()
    entries = json.loads((run / "result.json").read_bytes())["deploy"]
    threads = {entry["path"]: entry["options"]["threads"] for entry in entries if entry["use"] == "onnxruntime"}
    assert threads == {"deploy/onnxruntime": 1, "deploy/onnxruntime-2": 2}
    assert "threads: 2" in kdkit.Predictor(run / "deploy/onnxruntime-2").backend.describe()
    assert "did you mean 'threads'" in cli("deploy", run, "--to", "onnxruntime", "thread=2").err
    assert "did you mean 'openvino'" in cli("deploy", run, "--to", "openvno").err


def test_a_bundles_backend_turns_vendors_telemetry_off(bundle, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    code = (
        "import os, sys, kdkit_runtime.backend; print(os.getenv('ORT_DISABLE_TELEMETRY'), 'onnx' in str(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=bundle).split() == [b"1", b"False"]
