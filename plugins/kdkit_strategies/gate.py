"""MAG-KD's mask and gate: how much each teacher counts on each sample."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

import kdkit
from kdkit_strategies.projectors import pooled_width


class GateOptions(kdkit.Options):
    mask: Literal["hard", "soft", "none"] = "hard"
    """A wrong teacher is switched off, turned down by its probability for the label, or left alone."""
    gate_width: PositiveInt = 128
    """The gate's hidden units."""
    gate_regulariser: NonNegativeFloat = 2.0
    """The pull towards equal shares. At 0, as published, the gate settles on the teacher nearest the student."""


@dataclass(frozen=True)
class Gating:
    """All [batch, teachers]."""

    log_gate: Tensor
    mask: Tensor

    @property
    def weights(self) -> Tensor:
        masked = self.log_gate.exp() * self.mask
        return masked / masked.sum(1, keepdim=True).clamp_min(1e-8)

    def regularised(self, loss: kdkit.Loss, distances: Tensor, strength: float) -> kdkit.Loss:
        """Adds KL(gate || uniform), in units of the sample's mean distance to its unmasked teachers.

        The best gate is then softmax(-distance / (strength * mean distance)), which stays spread out however large
        or small the distances become. A fixed coefficient would suit only one temperature and stage of training.
        """
        entropy = -(self.log_gate.exp() * self.log_gate).sum(1)
        unit = (distances.detach() * self.mask).sum(1) / self.mask.detach().sum(1).clamp_min(1e-8)
        penalty = (unit.detach() * (math.log(self.mask.shape[1]) - entropy)).mean()
        statistics = {"gate_entropy": entropy.mean(), "unmasked": self.mask.sum(1).mean()}
        return kdkit.Loss(loss.value + strength * penalty, loss.statistics | statistics)


class Gate(nn.Module):
    def __init__(self, options: GateOptions, shapes: kdkit.Shapes) -> None:
        super().__init__()
        self.mask = options.mask
        classes = [shape.logits[0] for shape in shapes.teachers.values() if shape.logits is not None]
        self.hidden = nn.Linear(pooled_width(shapes.student, "the student") + sum(classes), options.gate_width)
        self.norm = nn.BatchNorm1d(options.gate_width)
        self.scores = nn.Linear(options.gate_width, max(1, len(classes)))

    def forward(self, step: kdkit.Step) -> Gating:
        logits = step.teacher_logits.detach()
        mask = self._mask(logits, step.batch)
        # A teacher that is switched off must not steer the others' weights either. The student's features are
        # detached: they should serve its predictions, not the gate.
        heard = logits * (mask > 0)[..., None]
        hidden = self.hidden(torch.cat([step.student.features["pooled"].detach(), heard.flatten(1)], dim=1))
        self.norm.train(self.training and len(hidden) > 1)  # one sample has no batch statistics
        return Gating(self.scores(torch.relu(self.norm(hidden))).log_softmax(1), mask)

    def _mask(self, logits: Tensor, batch: kdkit.Batch) -> Tensor:
        if self.mask == "none":
            return logits.new_ones(logits.shape[:2])
        classes = torch.arange(logits.shape[2], device=logits.device)
        # Either label of a blended sample is a right answer.
        right = batch.over_labels(lambda label: (label[:, None] == classes).to(logits.dtype))[:, None] > 0
        odds = logits.argmax(2, keepdim=True) == classes if self.mask == "hard" else logits.softmax(2)
        mask = (odds * right).sum(2).to(logits.dtype)
        return torch.where(batch.labelled[:, None], mask, 1.0)
