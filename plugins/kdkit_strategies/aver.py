"""AVER, the baseline of multi-teacher distillation."""

from torch import Tensor

import kdkit


class Aver(kdkit.TeacherWeighting):
    """Every teacher counts equally, right or wrong."""

    name = "aver"

    def weights(self, step: kdkit.Step) -> Tensor:
        batch, teachers = step.teacher_logits.shape[:2]
        return step.teacher_logits.new_full((batch, teachers), 1 / teachers)
