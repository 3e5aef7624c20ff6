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


def decoupled_kl(student: Tensor, teacher: Tensor, label: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """DKD's two parts, each times T^2: the label against all other classes, and those classes among themselves."""
    student, teacher = torch.broadcast_tensors(student, teacher)
    label = label.expand(student.shape[:-1])[..., None]
    others = torch.arange(student.shape[-1] - 1, device=label.device)
    others = others + (others >= label)  # picked out rather than masked, since any finite mask can be outweighed

    def two_way(logits: Tensor) -> Tensor:
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        rest = (logits.gather(-1, others) / temperature).logsumexp(-1, keepdim=True) * temperature
        return torch.cat([logits.gather(-1, label), rest], -1)

    return (
        soft_kl(two_way(student), two_way(teacher), temperature),
        soft_kl(student.gather(-1, others), teacher.gather(-1, others), temperature),
    )


def standardised(logits: Tensor) -> Tensor:
    """Each row with mean 0 and sample deviation 1. A constant row stays 0, with a finite gradient."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    centred = logits - logits.mean(-1, keepdim=True)
    variance = centred.square().sum(-1, keepdim=True) / max(1, logits.shape[-1] - 1)
    return centred / (variance.clamp_min(1e-8).sqrt() + 1e-7)
