"""NVIDIA's own code: real engines from TensorRT-RTX, the real bindings' names, and a real GPU where there is one."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

import kdkit
from support.bundles import STAND_INS, run_py, tool_folder
from support.runs import alone, toy

DYNAMIC = {"max_batch": 4, "frames": [4, 64]}

# The bundle's own builder, with TensorRT-RTX under TensorRT's name. It builds without a GPU, but cannot run.
BUILD_WITH_RTX = """
import json, sys, tensorrt_rtx
sys.path.insert(0, ".")
from kdkit_runtime.backend.build import build
manifest = json.load(open("manifest.json"))
job = dict(manifest["backend"]["settings"], **{key: manifest[key] for key in ("model", "precision", "inputs")})
print(len(build(tensorrt_rtx, job)))
"""

LIST_NAMES = """
import inspect, json, sys
trt = __import__(sys.argv[1])
classes = {name: value for name, value in vars(trt).items() if inspect.isclass(value)}
members = {f"{name}.{member}" for name, value in classes.items() for member in [*vars(value), *dir(value)]}
print(json.dumps(sorted({*vars(trt), *members})))
"""


def build_with_rtx(bundle):
    if find_spec("tensorrt_rtx") is None:
        pytest.skip("needs tensorrt-rtx")
    return subprocess.run([sys.executable, "-c", BUILD_WITH_RTX], cwd=bundle, capture_output=True, text=True)


@pytest.mark.parametrize("student", ["stagcn", "signconv"])
@pytest.mark.parametrize(("size", "options"), [("m", [{}, DYNAMIC]), ("s", [{}, {"precision": "fp32"}])])
def test_real_engines_build_from_every_students_bundle(student, size, options):
    deployers = [{"use": "tensorrt", "check_samples": 0, **changes} for changes in options]
    result = kdkit.run(alone(student={"use": student, "size": size}, deploy=deployers))
    for entry in result["deploy"]:
        built = build_with_rtx(Path(result["run"], entry["path"]))
        assert built.returncode == 0, built.stderr
        assert int(built.stdout.split()[-1]) > result["student"]["parameters"]


def test_a_real_engine_builds_with_layers_kept_in_fp32_and_not_from_a_truncated_file():
    kdkit.run(toy(student={"use": "perceptron", "quirk": "squares"}, deploy="tensorrt"), out="run")
    assert build_with_rtx("run/deploy/tensorrt").returncode == 0
    model = Path("run/deploy/tensorrt/model.fp16.onnx")
    model.write_bytes(model.read_bytes()[:200])
    assert "RuntimeError" in build_with_rtx("run/deploy/tensorrt").stderr


def public_names(module, python=sys.executable, **environment):
    listed = subprocess.check_output([python, "-c", LIST_NAMES, module], env=os.environ | environment)
    return {name for name in json.loads(listed) if not name.rpartition(".")[2].startswith("_")}


def stand_in_names(generation):
    names = public_names("tensorrt", PYTHONPATH=STAND_INS, STAND_IN_TENSORRT=generation)
    inherited = {f"{name}.{member}" for name in names for member in dir(int)}  # from IntEnum
    return names - inherited - {"driver", "enum", "json", "np", "os", "sys"}


@pytest.mark.parametrize(("generation", "major"), [("8.5", 8), ("10", 10), ("11", 11)])
def test_the_stand_ins_have_the_real_bindings_names(generation, major):
    board = tool_folder(f"tensorrt-{major}")  # an environment with the Python of the boards that have this TensorRT
    bindings = next(board.glob("lib/*/site-packages/tensorrt_bindings/tensorrt.so"), None)
    if not (bindings and shutil.which("gcc")):
        pytest.skip("needs gcc and TensorRT's bindings: see .ci/edge-test-tools")
    # The bindings load without TensorRT itself, given libraries of the right names whose functions do nothing.
    needed = subprocess.check_output(["nm", "-Duj", bindings], text=True).split()
    functions = [name for name in needed if "@" not in name and not name.startswith(("Py", "_Py"))]
    Path("empty.c").write_text("".join(f"int {name}() {{ return 0; }}\n" for name in functions), encoding="utf-8")
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser", "nvparsers"):
        subprocess.run(["gcc", "-shared", "empty.c", "-o", f"lib{library}.so.{major}"], check=True)
    real = public_names("tensorrt_bindings", board / "bin/python", LD_LIBRARY_PATH=str(Path.cwd()))
    names = {other: stand_in_names(other) for other in ("8.2", "8.5", "10", "11")}

    assert len(names[generation]) > 40
    assert names[generation] == set().union(*names.values()) & real  # all its own, and none that it should lack
    assert names["8.2"] < names["8.5"]


@pytest.mark.gpu
@pytest.mark.skipif(
    not (torch.cuda.is_available() and find_spec("tensorrt") and find_spec("pycuda")),
    reason="needs TensorRT, pycuda and a CUDA device",
)
@pytest.mark.parametrize("student", ["stagcn", "signconv"])
def test_on_a_real_gpu(student):
    deployers = [{"use": "tensorrt", "target": "host", **changes} for changes in ({}, DYNAMIC, {"precision": "fp32"})]
    result = kdkit.run(alone(student=student, deploy=deployers), ["train.epochs=20"])
    for entry in result["deploy"]:
        assert (entry["ran"], entry["agreement"] >= 0.995) == (True, True)
        assert run_py(Path(result["run"], entry["path"]), "check").returncode == 0
