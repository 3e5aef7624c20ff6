"""The loss of MAG-KD's published sample code, for comparison with `mag`. docs/magkd.md says where they differ."""

import torch
from torch import nn

import kdkit


class LiteralMag(kdkit.TeacherWeighting):
    """Batch-mean weights times batch-mean KL, with no squared temperature and a plain gate."""

    name = "mag_literal"

    def __init__(self, options: kdkit.Options, shapes: kdkit.Shapes) -> None:
        super().__init__(options, shapes)
        classes = [teacher.logits[0] for teacher in shapes.teachers.values() if teacher.logits]
        inputs = shapes.student.features["pooled"][0] + sum(classes)
        self.gate = nn.Sequential(nn.Linear(inputs, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, len(classes)))

    def weights(self, step: kdkit.Step) -> torch.Tensor:
        gate = self.gate(torch.cat([step.student.features["pooled"], step.teacher_logits.flatten(1)], 1)).softmax(1)
        masked = gate * (step.teacher_logits.argmax(2) == step.batch.target[:, None])
        return masked / masked.sum(1, keepdim=True).clamp_min(1e-8)

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        weights, kl = self.weights(step).mean(0), self.divergences(step).mean(0) / self.options.temperature**2
        return kdkit.weighted_loss(step.logit_teachers, weights[None], kl[None])


@kdkit.hookimpl
def kdkit_logit_strategies() -> list[type[kdkit.LogitStrategy]]:
    return [LiteralMag]
