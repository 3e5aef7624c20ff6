import functools
import gc
import os
import random

import numpy as np
import pytest
import torch
from hypothesis import settings

from kdkit.telemetry import disable_telemetry

# Two test processes share two cores, and results are compared bit for bit with child processes.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
disable_telemetry()
os.environ.pop("KDKIT_STORE", None)
os.environ["KDKIT_MEDIAPIPE_MODEL"] = "no model is named"  # so that no test downloads one

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


# What even a fully set up machine may lack. In CI any other skip means that .ci/run failed to install a tool.
MAY_BE_ABSENT = ("CUDA device", "real data", "the right to", "a machine without")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and not any(cause in str(report.longrepr) for cause in MAY_BE_ABSENT):
        report.outcome, report.longrepr = "failed", f"A test tool is missing. {report.longrepr[2]}"
    return report


def pytest_collection_modifyitems(items):
    """The two longest tests start the two processes' shares, so that neither process is left with one at the end."""
    for position, name in (
        (0, "test_the_examples_on_signs_run"),
        (len(items) // 2, "test_the_examples_for_any_model_run"),
    ):
        for item in [item for item in items if item.name == name]:
            items.remove(item)
            items.insert(position, item)


@pytest.fixture(scope="session", autouse=True)
def quicker_exports():
    """Exports take most of the tests' time. Runs leave out the trial one before training, except in `refusal`."""
    from onnxscript._framework_apis import torch_2_11 as exporter_api

    from kdkit.pipeline import flow

    flow.try_deployers = lambda *_: None
    # The exporter builds this table of operators afresh each time, which is a third of a small export.
    exporter_api.get_torchlib_ops = functools.cache(exporter_api.get_torchlib_ops)
    gc.freeze()  # the libraries' millions of objects need no collecting
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test has its own runs/ and store."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def same_random_numbers():
    """No test's inputs depend on which tests ran before it."""
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)


@pytest.fixture
def cli(capfd):
    """Runs `kdkit ...` in this process, and gives its exit code, output and messages."""
    from types import SimpleNamespace

    from kdkit.cli import main

    def call(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        captured = capfd.readouterr()
        return SimpleNamespace(code=stopped.value.code or 0, out=captured.out, err=captured.err)

    return call
