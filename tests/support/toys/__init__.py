"""A plugin with the smallest component of each kind, written against the public interfaces alone."""

import os
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import nn

import kdkit
from kdkit_general.classification import Classification

from . import edge

CLASSES = ["red", "green", "blü"]


class Blobs(kdkit.DataSource):
    name = "blobs"

    class Options(kdkit.Options):
        as_dict: bool = False
        scale: float = 1.0
        noise: float = 0.1

    def __init__(self, options, workspace):
        super().__init__(options, workspace)
        targets = np.arange(96) % 3
        points = np.eye(6)[targets] + np.random.default_rng(0).normal(0, 0.3, (96, 6))
        self.points = (points * options.scale).astype(np.float32)
        self.spec = kdkit.DataSpec(CLASSES)
        splits = np.repeat(["train", "val", "test"], [48, 24, 24])
        self.samples = kdkit.Samples(np.array([f"s{row}" for row in range(96)]), targets, splits)

    def _packed(self, points):
        return {"left": points[..., :2], "right": points[..., 2:]} if self.options.as_dict else points

    def inputs(self, rows, draws, device):
        points = kdkit.to_device(self.points[rows], device)
        return self._packed(points if draws is None else points + self.options.noise * draws.normal("noise", 6))

    def raw(self, row):
        return self._packed(self.points[row])

    def edge(self):
        return kdkit.Edge(edge)


class Net(nn.Module):
    def __init__(self, quirk):
        super().__init__()
        self.quirk = quirk
        self.body = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.1))
        self.odd = nn.Sequential(nn.Identity(), Quirk(quirk))
        self.fc = nn.Linear(8, 3)

    def forward(self, x):
        x = torch.cat([x["left"], x["right"]], 1) if isinstance(x, dict) else x
        return self.fc(self.odd(self.body(x)))


class Quirk(nn.Module):
    """Things that models do, and that go wrong somewhere."""

    def __init__(self, kind):
        super().__init__()
        self.kind = kind

    def forward(self, x):
        match self.kind:
            case "random":
                return x + torch.randn_like(x)
            case "crowd":  # each sample's output depends on the rest of its batch
                return x * len(x)
            case "squares":  # far beyond FP16 in the middle, and ordinary again at the end
                big = x * 2000
                return big / (big * big).mean(1, keepdim=True).sqrt()
            case "epsilon":  # 0 / 0 in FP16, wherever nothing is positive
                positive = torch.relu(x[:, :1])
                return x + positive / (positive + 1e-8).sqrt()
            case "cancels":  # within FP16's range, but not its digits
                return (x + 8000) - 8000
            case "mod":
                return torch.fmod(x, 0.7)
            case "picks":
                return x.gather(1, (x > 0).long())
            case "einsum":
                return torch.einsum("...i,...i->...i", x, x)
            case "samples":
                return torch.nn.functional.grid_sample(
                    x[:, None, None], x[:, None, :, None].tanh().expand(-1, 1, -1, 2), align_corners=True
                )[:, 0, 0]
            case "power":  # which ncnn gets wrong for negative numbers
                return x**5
            case "unfaithful":  # computes something else once it is exported
                return 0 * x + 1 if torch.compiler.is_exporting() else x
            case "branches":
                return x if x.sum() > 0 else -x
            case "batch":  # right only for a batch of one, once it is exported
                return x / x.shape[0] if torch.compiler.is_exporting() else x
        return x


class Perceptron(kdkit.Architecture):
    name = "perceptron"

    class Options(kdkit.Options):
        quirk: str = "none"

    def build(self):
        return Net(self.options.quirk)


class Witness(kdkit.Architecture):
    """Has no BatchNorm or dropout, notes the samples that it answers for, and can die at a given training step."""

    name = "witness"
    head_layer = "2"
    steps = 0

    class Options(kdkit.Options):
        pretrained: bool = False

    def build(self):
        return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))

    def forward(self, batch):
        Witness.steps += self.training
        if os.environ.get("WITNESS_DIES_AT") == str(Witness.steps):
            os._exit(9)
        if not self.training:
            with Path(f"answered-{os.getpid()}").open("a", encoding="utf-8") as log:
                print(*batch.ids, file=log)
        return super().forward(batch)


class Branch(kdkit.Teacher):
    """Trains beside the student, from the student's own features."""

    name = "branch"
    kind = "trainable"

    def __init__(self, options, data):
        super().__init__(options, data)
        self.layer = nn.Linear(8, 3)

    def forward(self, batch):
        raise NotImplementedError

    def teach(self, batch, student):
        return kdkit.Output(self.layer(student.features["pooled"]))


class Answers(kdkit.Teacher):
    """Knows each sample's class by its id, or knows the wrong one."""

    name = "answers"
    kind = "lookup"

    class Options(kdkit.Options):
        shift: int = 0

    def forward(self, batch):
        labels = torch.tensor([(int(name[1:]) + self.options.shift) % 3 for name in batch.ids])
        return kdkit.Output(5.0 * nn.functional.one_hot(labels, 3))


class Embedder(kdkit.Teacher):
    name = "embedder"
    pretrained = True

    def __init__(self, options, data):
        super().__init__(options, data)
        self.register_buffer("gain", torch.tensor(float(os.environ.get("EMBEDDER_GAIN", "2"))))

    def forward(self, batch):
        return kdkit.Output(None, {"pooled": batch.inputs[:, :4] * self.gain, "unused": batch.inputs})


class TwoViews(Classification):
    name = "two_views"
    views_per_sample = 2

    def loss(self, logits, batch):
        first, second = batch.inputs.chunk(2)
        assert batch.ids[: len(first)] == batch.ids[len(first) :]
        assert not torch.equal(first, second)
        return super().loss(logits, batch)


class Masks(Classification):
    name = "masks"
    kind = "masks"


class Probe(kdkit.LogitStrategy):
    """Logs what a strategy is given, and can misbehave part-way."""

    name = "probe"

    class Options(kdkit.Options):
        fault: Literal["none", "nan", "vector", "undeclared", "detached"] = "none"

    def forward(self, step):
        value = kdkit.soft_kl(step.student.logits[:, None], step.teacher_logits)
        if self.options.fault == "undeclared":
            return step.teachers["a"].features["pooled"]
        if self.options.fault == "detached":
            value = value.detach()
        if self.options.fault == "nan" and step.progress > 0.5:
            value = value * float("nan")
        tensors = [step.student.logits, step.teacher_logits, *step.student.features.values()]
        seen = {"float32": all(tensor.dtype == torch.float32 for tensor in [*tensors, step.batch.inputs])}
        seen |= {"progress": step.progress, "teachers": step.teacher_logits.shape[1], "batch": len(step.batch)}
        statistics = {name: torch.tensor(float(figure)) for name, figure in seen.items()}
        return kdkit.Loss(value if self.options.fault == "vector" else value.mean(), statistics)


def greet(name: str):
    """Say hello."""
    print(f"hello {name}")


@kdkit.hookimpl
def kdkit_data_sources():
    return [Blobs]


@kdkit.hookimpl
def kdkit_students():
    return [Perceptron, Witness]


@kdkit.hookimpl
def kdkit_teachers():
    return [Perceptron, Witness, Branch, Answers, Embedder]


@kdkit.hookimpl
def kdkit_tasks():
    return [TwoViews, Masks]


@kdkit.hookimpl
def kdkit_logit_strategies():
    return [Probe]


@kdkit.hookimpl
def kdkit_commands():
    return [greet]


@kdkit.hookimpl
def kdkit_event(event):
    """Logs each event, and stops the process at the one that $STOP_AT names."""
    values = event.values
    moment = f"{values['model']}:{values['epoch']}" if event.kind == "epoch" else values.get("stage", event.kind)
    with Path("events.txt").open("a", encoding="utf-8") as log:
        log.write(moment + "\n")
    if os.environ.get("STOP_AT") == moment:
        raise KeyboardInterrupt
