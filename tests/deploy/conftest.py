import shutil
import sys
from pathlib import Path

import pytest

import kdkit
from support.bundles import STAND_INS
from support.clips import pack
from support.runs import TRAIN, alone

QUICK = {"check_samples": 0}


@pytest.fixture(autouse=True)
def short_timing(monkeypatch):
    monkeypatch.setattr("kdkit.deployment.deploy.SECONDS_TIMED", 0.02)


@pytest.fixture(scope="session")
def _finished_run(tmp_path_factory):
    deployers = [
        {"use": "onnxruntime", **QUICK},
        {"use": "tensorrt", **QUICK},
        {"use": "tensorrt", "max_batch": 4, "frames": [4, 20], "workspace_mb": 100, **QUICK},
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("finished"))
        data = {"use": "keypoints", "path": pack(), "frames": 8}
        kdkit.run(alone(data=data, train=TRAIN | {"epochs": 15, "keep": "last"}, deploy=deployers), out="run")
        return Path("run").absolute()


@pytest.fixture
def run(_finished_run):
    """A copy of a finished run, with bundles `onnxruntime`, `tensorrt` and the dynamic `tensorrt-2`."""
    return Path(shutil.copytree(_finished_run, "run"))


@pytest.fixture
def gpu(monkeypatch):
    """`gpu("8.2")` installs the stand-ins for pycuda and that TensorRT, here and in child processes."""

    def forget():
        for module in ("tensorrt", "pycuda", "pycuda.driver"):
            sys.modules.pop(module, None)

    def install(generation):
        forget()
        monkeypatch.syspath_prepend(STAND_INS)
        monkeypatch.setenv("PYTHONPATH", STAND_INS)
        monkeypatch.setenv("STAND_IN_TENSORRT", generation)

    yield install
    forget()
