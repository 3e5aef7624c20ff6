"""Deep mutual learning (Zhang et al., CVPR 2018)."""

import torch
from pydantic import PositiveFloat

import kdkit


class Mutual(kdkit.LogitStrategy):
    """The student and its `online` teachers each learn from all the others' predictions."""

    name = "mutual"
    task_kinds = ("classes", "labels", "quantities", "heatmaps")

    class Options(kdkit.Options):
        temperature: PositiveFloat = 1.0
        """Softens the predictions; the loss is scaled by its square."""

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        models = torch.cat([step.student.logits[:, None], step.teacher_logits], 1)
        # [learner, model]. A model's divergence from itself is 0, and so is that term's gradient.
        pairs = step.divergence(models[:, :, None], models.detach()[:, None], self.options.temperature).mean(0)
        statistics = {f"distance/{name}": pairs[0, n] for n, name in enumerate(step.logit_teachers, 1)}
        return kdkit.Loss(pairs.sum() / len(step.logit_teachers), statistics)
