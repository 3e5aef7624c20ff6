"""OKDHP (Li et al., ICCV 2021)."""

import math
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

import kdkit
from kdkit_pose.fusion import FeatureAggregation, Gate
from kdkit_pose.hourglass import TRUNK

_STEM = f"{TRUNK}0"


class Okdhp(kdkit.LogitStrategy):
    """OKDHP: the branches' heatmaps are fused into one, which the labels supervise and every stack learns from."""

    name = "okdhp"
    task_kinds = ("heatmaps",)

    class Options(kdkit.Options):
        fusion: Literal["fau", "fau_code", "gate", "mean"] = "fau"
        """The paper's feature aggregation unit, its code's, a gate on pooled features, or equal shares."""
        divergence: Literal["kl", "mse"] = "kl"
        """KL is between softmaxes over each map's pixels."""
        temperature: PositiveFloat = 1.0
        """Below 1 it sharpens those softmaxes; the KL is scaled by its square."""
        kl_weight: NonNegativeFloat = 2.0
        """Of the divergence. At 0 the branches only share a trunk."""
        ramp: Annotated[float, Field(ge=0, le=1)] = 0.6
        """The share of training over which that weight rises."""
        detach: bool = False
        """Keep the divergence from pulling the fused maps towards their learners."""

    def __init__(self, options: Any, shapes: kdkit.Shapes) -> None:
        super().__init__(options, shapes)
        fusion, joints = self.options.fusion, (shapes.student.logits or (0,))[0]
        self.branches = 1 + sum(shape.logits is not None for shape in shapes.teachers.values())
        self.fusion: nn.Module | None = None
        if fusion != "mean":
            width = shapes.student.of(_STEM, f"`fusion: {fusion}` reads an hourglass's stem, but the student")[0]
            aggregates = fusion != "gate"
            self.fusion = (
                FeatureAggregation(width, self.branches, joints, fusion == "fau")
                if aggregates
                else Gate(width, self.branches)
            )

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        options, learners = self.options, [step.student, *(step.teachers[name] for name in step.logit_teachers)]
        finals = torch.stack([learner.logits for learner in learners], 1)
        shares = self._shares(step)
        fused = (finals * shares[..., None, None]).sum(1)
        supervised = step.supervised(fused)
        # Frozen teachers take part in the fusion, and have nothing to learn.
        maps = [m for learner in learners for m in (*learner.auxiliary, learner.logits) if m.requires_grad]
        target = fused.detach() if options.detach else fused
        divergence = self._divergence(torch.stack(maps or [step.student.logits]), target, step.batch.target[..., 2])
        along = min(1.0, step.progress / options.ramp) if options.ramp else 1.0
        distilled = options.kl_weight * math.exp(-5 * (1 - along) ** 2) * divergence
        statistics = {"fused": supervised, "divergence": divergence, "distilled": distilled}
        statistics |= {f"share/{name}": shares[:, n].mean() for n, name in enumerate(step.logit_teachers, 1)}
        return kdkit.Loss(supervised + distilled, statistics)

    def _shares(self, step: kdkit.Step) -> Tensor:
        """[batch, branches, joints or 1]."""
        if self.fusion is None:
            return step.student.logits.new_full((1, self.branches, 1), 1 / self.branches)
        with step.autocast():  # its wide convolutions cost as much as a whole stack
            scores = self.fusion(step.student.features[_STEM])
        return scores.to(step.student.logits.dtype).unflatten(1, (self.branches, -1)).softmax(1)

    def _divergence(self, maps: Tensor, fused: Tensor, seen: Tensor) -> Tensor:
        """Summed over the outputs in `maps`, [outputs, batch, joints, rows, columns]."""
        maps, fused = maps.flatten(3), fused.flatten(2)
        if self.options.divergence == "mse":
            return ((maps - fused).square().mean(3) * seen).mean((1, 2)).sum() / 2
        return (kdkit.soft_kl(maps, fused, self.options.temperature) * seen).sum() / (len(fused) * fused.shape[2])
