import torch
from pydantic import PositiveFloat

import kdkit


class Sharpest(kdkit.LogitStrategy):
    """Follow the most confident teacher on each sample."""

    name = "sharpest"

    class Options(kdkit.Options):
        temperature: PositiveFloat = 4.0

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        logits = step.teacher_logits  # [batch, teachers, classes]
        best = logits.softmax(-1).amax(-1).argmax(1)
        target = logits[torch.arange(len(best)), best]
        return kdkit.Loss(kdkit.soft_kl(step.student.logits, target, self.options.temperature).mean())


@kdkit.hookimpl
def kdkit_logit_strategies() -> list[type[kdkit.LogitStrategy]]:
    return [Sharpest]
