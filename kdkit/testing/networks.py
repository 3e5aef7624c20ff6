"""The contracts of teachers, students and heads."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from kdkit.interfaces.networks import Student, Teacher
from kdkit.interfaces.values import Batch, Output
from kdkit.pipeline.components import Block, checked_choice
from kdkit.pipeline.data import Data
from kdkit.pipeline.networks import build_network
from kdkit.recipe.model import Choice
from kdkit.testing.common import choice_of, opened, require, require_close
from kdkit.weights import snapshot, write_weights


def check_student(component: type, /, data: Block, **options: Any) -> None:
    """On a recipe's `data` block: it learns, its weights load back, and what is deployed gives its logits."""
    with opened(data) as (samples, _):
        _check_student(choice_of(component, "student", options), samples)


def check_head(component: type, /, data: Block, student: Block, **options: Any) -> None:
    """As the `head` of a recipe's `student` block."""
    with opened(data) as (samples, _):
        choice = replace(checked_choice("student", student), parts={"head": choice_of(component, "head", options)})
        _check_student(choice, samples)


def check_teacher(component: type, /, data: Block, student: Block | None = None, **options: Any) -> None:
    """On a recipe's `data` block: a sample's output repeats, whatever its batch. A trainable one needs `student`."""
    with opened(data) as (samples, _):
        learner = None
        if student:
            learner = build_network(checked_choice("student", student), samples.spec, 0, None, samples.example).eval()
        teacher: Teacher = build_network(
            choice_of(component, "teachers", options), samples.spec, 1, None, samples.example, learner
        )
        require(isinstance(teacher, Teacher), "it must be a kdkit.Teacher")

        def teach(batch: Batch) -> Output:
            return teacher.teach(batch, learner(batch) if learner else Output(None))

        _check_outputs(teach, teacher.eval(), samples.rendered(teacher.rendering))


def _check_student(choice: Choice, samples: Data) -> None:
    student = build_network(choice, samples.spec, 0, None, samples.example).eval()
    require(isinstance(student, Student), "it must be a kdkit.Student")
    rendered = samples.rendered(student.rendering)
    batch = rendered.plain(samples.rows["train"][:3])
    _check_outputs(student, student, rendered)
    student.train()(batch).logits.square().sum().backward()
    require(any(p.grad is not None and p.grad.abs().sum() > 0 for p in student.bare().parameters()), "it must learn")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        write_weights(file := Path(folder, "weights.safetensors"), snapshot(student.bare()), student.origin)
        loaded, logits = build_network(choice, samples.spec, 1, file).eval(), student.eval()(batch).logits
        require_close(loaded(batch).logits, logits, "all its weights must be in `bare()`, and load without the data")
        require_close(loaded.deployed()(batch.inputs), logits, "`deployed()` must give its logits")


@torch.no_grad()
def _check_outputs(forward: Any, network: torch.nn.Module, data: Data) -> None:
    rows, before = data.rows["train"][:3], snapshot(network)
    together, alone = (forward(data.plain(chosen)) for chosen in (rows, rows[-1:]))
    require(isinstance(together, Output), "it must give a kdkit.Output")
    fields = [
        output.features | ({} if output.logits is None else {"logits": output.logits}) for output in (together, alone)
    ]
    require(fields[0], "it must give logits or features")
    for name, tensor in fields[0].items():
        require(len(tensor) == len(rows) and tensor.isfinite().all(), f"`{name}` needs a finite row for each sample")
        scale = tensor.abs().max().clamp_min(1e-6)
        require_close(
            tensor[-1:] / scale,
            fields[1][name] / scale,
            f"in eval mode, `{name}` must depend on its sample alone",
            1e-3,
        )
    require_close(snapshot(network), before, "in eval mode its weights and buffers must not change", 0)
