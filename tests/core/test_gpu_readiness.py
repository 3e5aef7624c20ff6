"""What makes a GPU quick, as far as it can be checked without one."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import kdkit
from kdkit.pipeline import jobs
from support.runs import SMALL, TRAIN, distilled, plan_of, same_weights, teacher, toy, weights

STUDENTS = [
    SMALL,
    {"use": "stagcn", "size": "s"},
    *({"use": name, "width": 0.25} for name in ("ctrgcn", "tdgcn", "slgcn")),
]


def warm_trainer(student, device):
    recipe = distilled(student=student, teachers={"a": teacher(1)}, train=TRAIN | {"device": device, "ema": 0.9})
    trainer = jobs.student_job(plan_of(recipe), {"a": None}, 1).make_trainer()
    trainer.objective.train().student.start_epoch(2, 3)
    step = lambda: trainer.step(trainer.feed.lesson(np.arange(4), 0), 1)  # noqa: E731
    step()
    return step


class Reads(TorchDispatchMode):
    """The operators whose result the host has to wait for."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags):
            by_mask = operator is not torch.ops.aten.index.Tensor or any(
                i is not None and i.dtype == torch.bool for i in arguments[1]
            )
            self.seen += [str(operator)] * by_mask
        return operator(*arguments, **keywords or {})


@pytest.mark.parametrize("student", STUDENTS, ids=lambda student: student["use"])
def test_a_step_reads_no_value_back(student):
    step = warm_trainer(student, "cpu")
    with Reads() as reads:
        loss = step()["loss"]
        assert reads.seen == []
        loss.item()
        assert reads.seen != []


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("student", STUDENTS, ids=lambda student: student["use"])
def test_a_step_never_waits_for_the_gpu(student):
    step = warm_trainer(student, "cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = step()["loss"]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_data_and_outputs_kept_on_the_device_train_the_same_student(monkeypatch):
    mapped, asked = kdkit.run(distilled(), out="mapped"), []
    monkeypatch.setenv("KDKIT_STORE", "other")
    monkeypatch.setattr("kdkit.maths.transfer.has_room", lambda _, size: asked.append(size) or True)
    assert same_weights(weights(kdkit.run(distilled(), out="resident")), weights(mapped))
    assert asked


def test_a_compiled_student_is_the_eager_one_and_is_not_compiled_again_at_each_step(monkeypatch):
    """With a backend that only records, since building real kernels would take a minute."""
    graphs, compile_module = [], torch.compile

    def record(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda module, mode: compile_module(module, backend=record))
    recipe = toy(teachers={"a": "embedder"}, features="static_average")
    assert same_weights(weights(kdkit.run(recipe, ["train.compile=true"])), weights(kdkit.run(recipe)))
    assert 1 <= len(graphs) <= 4


def test_each_method_runs_on_a_simulated_gpu_and_no_step_waits_for_it():
    command, path = [sys.executable, "-m", "support.on_simulated_gpu"], {"PYTHONPATH": os.pathsep.join(sys.path)}
    found = json.loads(subprocess.run(command, env=os.environ | path, stdout=subprocess.PIPE, check=True).stdout)
    assert {(run["device"], run["precision"]) for run in found.values()} == {
        ("simulated", "bf16"),
        ("simulated", "fp16"),
    }
    assert {name: run["waits"] for name, run in found.items() if run["waits"]} == {}
