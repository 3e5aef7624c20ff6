"""The Jetson runtime, against strict stand-ins for pycuda and for each generation of TensorRT."""

import json
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from packaging.requirements import Requirement

import kdkit
from support.bundles import GENERATIONS, STAND_INS, run_py, tool_folder
from support.clips import pack, random_clip
from support.runs import toy

every_generation = pytest.mark.parametrize("generation", GENERATIONS)


def engines(bundle):
    return sorted((bundle / "engines").iterdir())


def assert_matches_pytorch(predictor, run, clips):
    with torch.no_grad():
        expected = kdkit.load(run)(torch.tensor(np.array(clips), dtype=torch.float32))
    np.testing.assert_allclose(predictor.infer(clips), expected, atol=0.02 * expected.abs().max().item())


def clips(batch=1, frames=8):
    return np.random.default_rng(frames).normal(0, 0.5, (batch, 3, frames, 27, 1))


@every_generation
def test_check_builds_once_and_passes(run, gpu, generation):
    gpu(generation)
    bundle = run / "deploy/tensorrt"
    first, second = (run_py(bundle, "check", "--json") for _ in range(2))
    assert (first.returncode, second.returncode) == (0, 0), first.stderr
    assert ("Building" in first.stderr, "Building" in second.stderr) == (True, False)
    assert json.loads(first.stdout)["backend"].startswith(f"TensorRT {generation} on Stand-in GPU")
    (engine,) = (json.loads(file.read_bytes()) for file in engines(bundle))
    built = (engine["workspace"], engine["flags"], Path(engine["path"]).name)
    assert built == ((2**28, [], "model.fp16.onnx") if generation == "11" else (2**28, ["FP16"], "model.onnx"))


@every_generation
def test_dynamic_shapes_from_several_threads_with_buffers_allocated_once(run, gpu, generation):
    gpu(generation)
    predictor = kdkit.Predictor(run / "deploy/tensorrt-2")
    driver = sys.modules["pycuda.driver"]
    allocated = len(driver._page_locked), len(driver._memory)
    for batch, frames in ((4, 20), (1, 4), (2, 11)):
        assert_matches_pytorch(predictor, run, clips(batch, frames))
    work = [clips(1 + number % 4, 4 + number % 17) for number in range(60)]
    with ThreadPoolExecutor(4) as threads:
        for together, batch in zip(list(threads.map(predictor.infer, work)), work, strict=True):
            np.testing.assert_array_equal(together, predictor.infer(batch))
    raws = [random_clip(seed) for seed in range(6)]
    assert [p["label"] for p in predictor.predict_many(raws)] == [predictor.predict(raw)["label"] for raw in raws]
    assert (len(driver._page_locked), len(driver._memory)) == allocated


@pytest.mark.parametrize("generation", ["8.2", "10"])
def test_layers_that_would_overflow_are_pinned_on_the_device(gpu, generation):
    gpu(generation)
    recipe = toy(student={"use": "perceptron", "quirk": "squares"}, deploy={"use": "tensorrt", "check_samples": 0})
    result = kdkit.run(recipe)
    (entry,) = result["deploy"]
    assert (entry["ran"], entry["agreement"], entry["latency_ms"] > 0) == (True, 1, True)
    (engine,) = engines(Path(result["run"], entry["path"]))
    assert json.loads(engine.read_bytes())["pinned"] == entry["details"]["fp32_nodes"] != []


@pytest.mark.parametrize("fault", ["none", "half_buffers"])
def test_any_input_type_and_order_reaches_the_engines_own_buffers(run, gpu, monkeypatch, fault):
    gpu("8.2")
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    predictor = kdkit.Predictor(run / "deploy/tensorrt")
    for given in (clips(), clips().astype(np.float16), np.asfortranarray(clips(), np.float32)):
        assert_matches_pytorch(predictor, run, given)


def test_a_failed_call_leaves_no_context_pushed_and_the_next_one_works(run, gpu, monkeypatch):
    gpu("8.2")
    predictor = kdkit.Predictor(run / "deploy/tensorrt")
    with monkeypatch.context() as patch, pytest.raises(kdkit.BundleError, match="could not run"):
        patch.setenv("STAND_IN_FAULT", "execute")
        predictor.infer(clips())
    assert not sys.modules["pycuda.driver"]._pushed
    assert_matches_pytorch(predictor, run, clips())


def test_an_engine_from_another_version_or_gpu_or_a_damaged_one_is_never_loaded(run, gpu, monkeypatch):
    bundle = run / "deploy/tensorrt"
    for count, (generation, name) in enumerate([("8.2", "Nano"), ("8.5", "Nano"), ("8.5", "Xavier")], 1):
        gpu(generation)
        monkeypatch.setenv("STAND_IN_GPU", name)
        kdkit.Predictor(bundle)
        assert len(engines(bundle)) == count
    for engine in engines(bundle):
        engine.write_bytes(engine.read_bytes()[:50])
    assert_matches_pytorch(kdkit.Predictor(bundle), run, clips())


@pytest.mark.parametrize(
    ("fault", "code", "cause"),
    [
        ("no_gpu", 2, "CUDA finds no GPU"),
        ("parse", 2, "In node 3"),
        ("build", 2, "larger workspace_mb"),
        ("killed", 2, "lack of memory" if sys.platform != "win32" else "could not build"),
        ("no_memory", 2, "CUDA failed: cuMemAlloc"),
        ("execute", 2, "could not run the engine"),
        ("load", 2, "cannot load the engine"),
        ("wrong_engine", 1, "precision=fp32"),
    ],
)
def test_each_failure_on_the_device_is_explained(run, gpu, fault, code, cause):
    gpu("8.2")
    done = run_py(run / "deploy/tensorrt", "check", STAND_IN_FAULT=fault)
    assert (done.returncode, cause in done.stdout + done.stderr, "Traceback" in done.stderr) == (code, True, False)
    assert fault not in ("parse", "build", "killed") or not engines(run / "deploy/tensorrt")


def test_doctor_gives_the_nanos_install_commands(run, gpu):
    gpu("8.2")
    Path("lacking/pycuda").mkdir(parents=True)
    Path("lacking/pycuda/__init__.py").write_text("raise ImportError", encoding="utf-8")
    Path("lacking/tensorrt.py").write_text("__version__ = '8.2'", encoding="utf-8")
    done = run_py(run / "deploy/tensorrt", "doctor", PYTHONPATH=str(Path("lacking").absolute()))
    assert done.returncode == 1
    assert all(words in done.stdout for words in ("ok      TensorRT: 8.2", "MISSING pycuda", "--no-deps"))
    commands = [shlex.split(line, comments=True) for line in done.stdout.splitlines() if "pip install" in line]
    asked = [Requirement(word) for command in commands for word in command if word.startswith("pycuda")]
    for python, pin in {"3.6": "==2022.1", "3.8": "==2022.2.2", "3.10": ""}.items():
        assert [str(one.specifier) for one in asked if one.marker.evaluate({"python_version": python})] == [pin]


def test_the_tensorrt_of_jetpack_4_6_0_is_named_as_too_old(run, gpu):
    gpu("8.0")
    doctor, check = (run_py(run / "deploy/tensorrt", command) for command in ("doctor", "check"))
    assert (doctor.returncode, "MISSING TensorRT: 8.0 is too old" in doctor.stdout) == (1, True)
    assert (check.returncode, "TensorRT 8.0 is too old" in check.stderr, "4.6.1" in doctor.stdout) == (2, True, True)


def test_the_nanos_own_python_and_numpy(run):
    python = tool_folder("nano") / "bin" / "python"
    if not python.exists():
        pytest.skip("needs Python 3.6 with NumPy 1.13: see .ci/edge-test-tools")
    nano = {"python": python, "PYTHONPATH": STAND_INS, "STAND_IN_TENSORRT": "8.2", "STAND_IN_RECORDED": "1"}
    nano["LC_ALL"] = "C"
    bundle = run / "deploy/tensorrt"
    with np.load(bundle / "samples.npz") as recorded:  # the stand-in can answer only for these
        about = {key: recorded[f"raw/0/{key}"] for key in ("joints", "channels")}
        pack(clips=[recorded[f"raw/{number}/keypoints"] for number in range(6)], **about)

    doctor, check, predict, bench = (
        run_py(bundle, *command, **nano)
        for command in (["doctor"], ["check"], ["predict", "clips.npz", "--json"], ["bench", "--minutes", "0.005"])
    )

    assert [(done.returncode, done.stderr) for done in (doctor, predict, bench)] == [(0, "")] * 3
    assert "Python: 3.6" in doctor.stdout
    assert "NumPy: 1.13" in doctor.stdout
    assert "OK: 16 samples" in check.stdout
    here = kdkit.Predictor(run / "deploy/onnxruntime")
    labels = [here.predict(raw)["label"] for _, raw in here.read("clips.npz")]
    assert [item["prediction"]["label"] for item in json.loads(predict.stdout)] == labels
    assert run_py(bundle, "predict", "clips.npz", **nano).stdout.count("\\xfc\\xe7") == labels.count("üç")


def test_hand_tracking_on_the_nanos_numpy():
    python = tool_folder("nano") / "bin" / "python"
    if not python.exists():
        pytest.skip("needs Python 3.6 with NumPy 1.13: see .ci/edge-test-tools")
    data = {"use": "synthetic_signs", "classes": 4, "signers": 10, "layout": "hands20"}
    student = {"use": "signconv", "size": "s"}
    kdkit.run(toy(data=data, student=student, deploy={"use": "tensorrt", "check_samples": 0}), out="run")
    nano = {"PYTHONPATH": STAND_INS, "STAND_IN_TENSORRT": "8.2", "STAND_IN_RECORDED": "1"}
    assert "OK: 16 samples" in run_py("run/deploy/tensorrt", python=python, **nano).stdout
