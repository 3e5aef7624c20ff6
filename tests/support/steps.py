"""Strategies called on plain tensors."""

import torch

import kdkit
from kdkit.registry import Registry
from support.runs import ROOT


def step(student, teachers, labels, pooled=None, teacher_features=None, labelled=None, mix=None):
    """`teachers` is [teachers, batch, classes]."""
    batch = len(labels)
    pooled = torch.ones(batch, 6, dtype=student.dtype) if pooled is None else pooled
    features = teacher_features or [torch.ones(batch, 4)] * len(teachers)
    outputs = {f"t{n}": kdkit.Output(logits, {"pooled": features[n]}) for n, logits in enumerate(teachers)}
    labelled = torch.ones(batch, dtype=torch.bool) if labelled is None else labelled
    given = kdkit.Batch(None, list(map(str, range(batch))), torch.as_tensor(labels), labelled, mix=mix)
    return kdkit.Step(given, kdkit.Output(student, {"pooled": pooled}), outputs, 0.0, supervised=None)


def strategy(name, sized_for, **options):
    registry = Registry([ROOT / "examples" / "mag_literal.py"])
    component = (registry.components("logits") | registry.components("features"))[name]
    shapes = kdkit.Shapes(sized_for.student.shape, {n: output.shape for n, output in sized_for.teachers.items()})
    torch.manual_seed(0)
    return component(component.Options(**options), shapes).to(sized_for.student.logits.dtype)


def all_strategies():
    """The shipped ones that work on classes, and each weighting with each divergence."""
    registry = Registry()
    found = [*registry.components("logits").values(), *registry.components("features").values()]
    found = [component for component in found if "classes" in (component.task_kinds or ["classes"])]
    weightings = [component for component in found if issubclass(component, kdkit.TeacherWeighting)]
    variants = [{"divergence": "dkd"}, {"standardise": True}, {"divergence": "dkd", "standardise": True}]
    return [(component, {}) for component in found] + [(w, options) for w in weightings for options in variants]
