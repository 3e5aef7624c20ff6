"""SEED (Fang et al., ICLR 2021)."""

from typing import Any

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

import kdkit
from kdkit_contrastive.similarities import final_embedding


class Anchors(nn.Module):
    """One teacher's latest embeddings, and the way into its space."""

    def __init__(self, length: int, width: int, projector: nn.Module) -> None:
        super().__init__()
        self.projector = projector
        self.queue: Tensor
        self.register_buffer("queue", F.normalize(torch.randn(length, width)))

    def scores(self, embeddings: Tensor, own: Tensor) -> Tensor:
        return torch.cat([(embeddings * own).sum(1, keepdim=True), embeddings @ self.queue.T], 1)


class Seed(kdkit.FeatureStrategy):
    """SEED: the student should rank a queue of the teacher's embeddings as the teacher does."""

    name = "seed"
    task_kinds = ("embeddings",)

    class Options(kdkit.Options):
        temperature: PositiveFloat = 0.2
        """Of the student's scores."""
        teacher_temperature: PositiveFloat = 0.01
        queue: PositiveInt = 65_536
        """Its length; at most one less than the number of training samples."""

    def __init__(self, options: Any, shapes: kdkit.Shapes) -> None:
        super().__init__(options, shapes)
        self.reads = {name: ["pooled"] * (shape.logits is None) for name, shape in shapes.teachers.items()}
        (ours,) = shapes.student.logits or shapes.student.of("pooled")
        widths = [(shape.logits or shape.of("pooled"))[0] for shape in shapes.teachers.values()]
        length = min(self.options.queue, (shapes.samples or 4097) - 1)
        # The student can lie in one teacher's space; to reach several, or one of another width, it needs a map.
        self.anchors = nn.ModuleList(
            Anchors(length, width, nn.Identity() if widths == [ours] else nn.Linear(ours, width)) for width in widths
        )

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        losses = {}
        anchors: Any
        for (name, teacher), anchors in zip(step.teachers.items(), self.anchors, strict=True):
            ours = F.normalize(anchors.projector(step.student.logits))
            theirs = F.normalize(final_embedding(teacher).detach())
            target = (anchors.scores(theirs, theirs) / self.options.teacher_temperature).softmax(1)
            target = torch.where(target > 1e-12, target, 0)  # subnormal numbers would slow a CPU many times over
            losses[name] = F.cross_entropy(anchors.scores(ours, theirs) / self.options.temperature, target)
            if self.training:
                anchors.queue = torch.cat([step.gather(theirs), anchors.queue])[: len(anchors.queue)]
        return kdkit.mean_over_teachers(losses)
