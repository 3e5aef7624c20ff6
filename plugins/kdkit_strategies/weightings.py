"""Rules for how much each teacher counts, with nothing to learn."""

from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

import kdkit


class Aver(kdkit.TeacherWeighting):
    """Every teacher counts equally, or by a fixed share, right or wrong."""

    name = "aver"
    task_kinds = ("classes", "labels", "quantities", "heatmaps", "sequences")

    class Options(kdkit.TeacherWeighting.Options):
        shares: dict[str, NonNegativeFloat] | None = None
        """A number for each teacher that gives logits, by name. They are scaled to add up to 1."""

    def __init__(self, options: Any, shapes: kdkit.Shapes) -> None:
        super().__init__(options, shapes)
        names = [name for name, shape in shapes.teachers.items() if shape.logits is not None]
        shares = dict.fromkeys(names, 1.0) if self.options.shares is None else self.options.shares
        if set(shares) != set(names) or not sum(shares.values()):
            raise kdkit.KdkitError(f"`shares` needs a number for each of {', '.join(names)}, and not all 0")
        self.shares: Tensor
        self.register_buffer("shares", torch.tensor([shares[name] for name in names]), persistent=False)

    def weights(self, step: kdkit.Step) -> Tensor:
        shares = self.shares.to(step.teacher_logits)
        return (shares / shares.sum()).expand(len(step.teacher_logits), -1)


class Entropy(kdkit.TeacherWeighting):
    """EBKD: a teacher counts more on the samples that it is surer of."""

    name = "entropy"

    def weights(self, step: kdkit.Step) -> Tensor:
        log_odds = step.teacher_logits.detach().log_softmax(2)
        entropy = -(log_odds.exp() * log_odds).sum(2) + 1e-20  # teachers that are all certain share equally
        return _against(entropy / entropy.sum(1, keepdim=True))


class CaMkd(kdkit.TeacherWeighting):
    """CA-MKD: a teacher counts more where it gives the label more probability. Without a label, all count equally."""

    name = "camkd"

    def weights(self, step: kdkit.Step) -> Tensor:
        log_odds = step.teacher_logits.detach().log_softmax(2)
        surprise = step.batch.over_labels(lambda label: -log_odds.take_along_dim(label[:, None, None], 2).squeeze(2))
        return _against((surprise * step.batch.labelled[:, None]).softmax(1))


def _against(blame: Tensor) -> Tensor:
    """Weights that add up to 1, from each teacher's share of a fault."""
    teachers = blame.shape[1]
    return (1 - blame) / (teachers - 1) if teachers > 1 else torch.ones_like(blame)
