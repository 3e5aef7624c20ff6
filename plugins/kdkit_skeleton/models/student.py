"""What the two students share: sizes, inputs richer than bare positions, and a convolution over time."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

import kdkit
from kdkit_skeleton.continuous import SEQUENCES
from kdkit_skeleton.models.base import Dropout, SkeletonModel, StreamNames, Width


class StudentOptions(kdkit.Options):
    size: Literal["m", "s"] = "m"
    """0.48 M or 0.072 M parameters, at 226 classes on `sign27`."""
    width: Width = 1.0
    """Multiplies the size's channels."""
    streams: StreamNames = Field(default=["joint", "local", "joint_motion"])
    """The inputs, side by side as channels."""
    dropout: Dropout = 0.1
    """On the pooled features."""


class StudentModel(SkeletonModel):
    """It pools a clip's features over time, and for sentences gives them step by step."""

    Options = StudentOptions
    reads_sentences = True

    @property
    def by_step(self) -> bool:
        return self.data.task_kind == SEQUENCES

    def pooled(self, head_input: Tensor) -> Tensor:
        return head_input


class Depthwise(nn.Conv2d):
    def __init__(self, channels: int, kernel: tuple[int, int], stride: tuple[int, int]) -> None:
        super().__init__(
            channels, channels, kernel, stride, (kernel[0] // 2, kernel[1] // 2), groups=channels, bias=False
        )

    def forward(self, x: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(x)
        # A CPU has no quick bfloat16 kernel for its gradient, which would take half of a training step.
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float()).to(x.dtype)
