"""What lets a student read sentences: it passes over frames with nobody in them, so padding changes nothing."""

import torch
from torch import Tensor
from torch.nn import functional as F

CERTAIN = 20.0  # a logit; its odds still fit float16


def presence(clips: Tensor) -> Tensor:
    """[batch, 1, frames, 1]: 1 where any joint of [batch, channels, frames, joints] is seen."""
    return clips[:, -1:].amax(3, keepdim=True)


def strided(present: Tensor, stride: int) -> Tensor:
    return present if stride == 1 else F.max_pool2d(present, (stride, 1))


def step_logits(head: torch.nn.Module, features: Tensor, present: Tensor) -> Tensor:
    """[batch, classes, steps] from [batch, channels, steps]. Where nobody is present they are CTC's blank."""
    present = present.flatten(2)
    logits = head(features * present.to(features.dtype)) * present
    return torch.cat([logits[:, :1] + CERTAIN * (1 - present), logits[:, 1:]], 1)
