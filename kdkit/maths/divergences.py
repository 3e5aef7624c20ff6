"""Divergences between a student's and a teacher's predictions."""

import torch
from torch import Tensor


def soft_kl(student: Tensor, teacher: Tensor, temperature: float = 1.0) -> Tensor:
    """T^2 * KL(teacher || student) between softened logits, summed over the last axis. The others broadcast.

    It works on log-probabilities in at least float32, so sharp teachers and half precision stay finite.
    """
    dtype = torch.promote_types(student.dtype, torch.float32)
    log_student = (student.to(dtype) / temperature).log_softmax(-1)
    log_teacher = (teacher.to(dtype) / temperature).log_softmax(-1)
    return (log_teacher.exp() * (log_teacher - log_student)).sum(-1) * temperature**2
