"""The contract of logit and feature strategies."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from kdkit.interfaces.strategies import FeatureStrategy, TeacherWeighting
from kdkit.interfaces.values import Loss, Mix, Output, OutputShape, Shapes, Step
from kdkit.maths.layers import Layer
from kdkit.pipeline.networks import seeded
from kdkit.testing.common import choice_of, require

# What is varied, with the values that are known to break losses.
_CASES: list[dict[str, Any]] = [
    {},
    {"teachers": 1},
    {"classes": 2},
    {"batch": 1},
    {"teacher_scale": 120.0},
    {"student_scale": 0.0, "teacher_scale": 0.0},
    {"dtype": torch.float16, "teacher_scale": 30.0},
    {"dtype": torch.bfloat16, "student_scale": 30.0},
    {"labels": "none"},
    {"labels": "mixed"},
]


def check_strategy(component: Any, /, example: Step | None = None, **options: Any) -> None:
    """Its loss and gradients are finite with one teacher, two classes, one sample, half precision, sharp or constant
    outputs, and missing or blended labels; and it reads no feature that it does not declare.

    The made-up models have `pooled`, and the maps `stage1` to `stage3`. For other outputs, give an `example`.
    """
    choice = choice_of(component, "features" if issubclass(component, FeatureStrategy) else "logits", options)
    for case in [{"given": "example"}] if example else _CASES:
        with seeded(0):
            step, shapes = (example, example.shapes) if example else _made_up(**case)
            strategy = component(choice.options, shapes).to(step.student.logits.dtype)
        step = _reduced_to_reads(step, strategy)
        try:
            loss = strategy(step)
        except KeyError as error:
            raise AssertionError(f"it reads {error}, which is not in its `reads` or `student_reads`") from None
        require(isinstance(loss, Loss) and loss.value.dim() == 0, "it must give a kdkit.Loss with a scalar value")
        require(loss.value.isfinite(), f"its loss is not finite with {case or 'ordinary outputs'}")
        require(all(value.dim() == 0 for value in loss.statistics.values()), "its statistics must be scalars")
        require(loss.value.requires_grad, "its loss must have a gradient")
        learning = [step.student.logits, *step.student.features.values(), *strategy.parameters()]
        found = torch.autograd.grad(loss.value, [x for x in learning if x.requires_grad], allow_unused=True)
        gradients = [gradient for gradient in found if gradient is not None]
        require(all(gradient.isfinite().all() for gradient in gradients), f"its gradients are not finite with {case}")
        if not case or example:
            require(any(gradient.abs().sum() > 0 for gradient in gradients), "it must teach the student something")
        if isinstance(strategy, TeacherWeighting):
            weights = strategy.weights(step)
            require(weights.shape == step.teacher_logits.shape[:2], "its weights must be [batch, teachers]")
            sums_are_right = ((weights.sum(1) - 1).abs() < 1e-3) | (weights.sum(1) < 1e-3)
            require(
                (weights >= 0).all() and sums_are_right.all(), f"each row of weights must add up to 1 or 0, with {case}"
            )


def _made_up(
    batch: int = 6,
    teachers: int = 3,
    classes: int = 5,
    dtype: torch.dtype = torch.float32,
    student_scale: float = 1.0,
    teacher_scale: float = 1.0,
    labels: str = "all",
) -> tuple[Step, Shapes]:
    def output(scale: float, width: int, side: int) -> tuple[Output, OutputShape]:
        maps = {f"stage{n + 1}": (width << n, side >> n, side >> n) for n in range(3)}
        sizes = {"": (classes,), "pooled": (4 * width,), **maps}
        tensors = {name: (scale * torch.randn(batch, *size)).to(dtype).requires_grad_() for name, size in sizes.items()}
        layers = {name: Layer(size) for name, size in maps.items()}
        return Output(tensors.pop(""), tensors), OutputShape((classes,), {"pooled": sizes["pooled"]}, layers)

    student, student_shape = output(student_scale, 2, 16)
    others = {f"teacher{number}": output(teacher_scale, 3, 8) for number in range(teachers)}
    target = torch.arange(batch) % classes
    step = Step.of(student, {name: made[0] for name, made in others.items()}, None if labels == "none" else target, 0.5)
    step = replace(step, supervised=lambda logits: torch.nn.functional.cross_entropy(logits, target))
    if labels == "mixed":
        step = replace(step, batch=replace(step.batch, mix=Mix(step.batch.ids, target.flip(0), torch.rand(batch) / 2)))
    return step, Shapes(student_shape, {name: made[1] for name, made in others.items()})


def _reduced_to_reads(step: Step, strategy: Any) -> Step:
    """As a run would give it."""
    reads = strategy.reads if isinstance(strategy.reads, Mapping) else dict.fromkeys(step.teachers, strategy.reads)
    teachers = {
        name: replace(output, features={key: output.features[key].detach() for key in reads.get(name, ())})
        for name, output in step.teachers.items()
    }
    own = {k: v for k, v in step.student.features.items() if not k.startswith("stage") or k in strategy.student_reads}
    return replace(step, student=replace(step.student, features=own), teachers=teachers)
