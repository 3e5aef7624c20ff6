"""A student with no graph: all joints of a frame are one vector, and convolutions run over time alone."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kdkit_skeleton.models.base import scaled
from kdkit_skeleton.models.presence import presence, step_logits, strided
from kdkit_skeleton.models.streams import Streams
from kdkit_skeleton.models.student import Depthwise, StudentModel

# Channels, the hidden width of each block's MLP, and each block's frame stride.
PLANS = {"m": (144, 288, (2, 1, 2, 1, 1)), "s": (56, 104, (2, 1, 2, 1))}


class Block(nn.Module):
    """On [batch, frames, channels]."""

    def __init__(self, channels: int, hidden: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.frames = Depthwise(channels, (1, 7), (1, stride))
        self.norm = nn.BatchNorm2d(channels)
        self.mlp = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, channels))

    def forward(self, x: Tensor) -> Tensor:
        image = x.unsqueeze(1).permute(0, 3, 1, 2)  # channels last in memory, where convolution is quickest
        if self.stride > 1:
            x = _as_sequence(F.avg_pool2d(image, 1, (1, self.stride)))  # a slice, in a form that ncnn has
        return x + self.mlp(_as_sequence(self.norm(self.frames(image))))


def _as_sequence(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


class SignConvNetwork(nn.Module):
    def __init__(
        self,
        streams: Streams,
        joints: int,
        channels: int,
        hidden: int,
        strides: tuple[int, ...],
        dropout: float,
        classes: int,
        by_step: bool,
    ) -> None:
        super().__init__()
        self.streams = streams
        self.by_step = by_step
        self.input_norm = nn.BatchNorm2d(streams.channels)
        self.embed = nn.Linear(streams.channels * joints, channels)
        self.blocks = nn.Sequential(*(Block(channels, hidden, stride) for stride in strides))
        self.output_norm = nn.BatchNorm1d(channels)
        self.dropout = nn.Dropout(dropout)
        self.fc = nn.Linear(channels, classes)

    def forward(self, clips: Tensor) -> Tensor:
        x = self.input_norm(self.streams(clips.flatten(3)))
        x = torch.relu(self.embed(x.transpose(1, 2).flatten(2)))
        if not self.by_step:
            return self.fc(self.dropout(self.output_norm(self.blocks(x).transpose(1, 2)).mean(2)))
        present = presence(clips.flatten(3))
        for block in self.blocks:
            x, present = block(x * present[:, 0].to(x.dtype)), strided(present, cast(Block, block).stride)
        return step_logits(self.fc, self.dropout(self.output_norm(x.transpose(1, 2))), present)


class SignConv(StudentModel):
    """A temporal convolution network, with a fraction of a graph network's arithmetic."""

    name = "signconv"

    def build(self) -> nn.Module:
        channels, hidden, strides = PLANS[self.options.size]
        return SignConvNetwork(
            self.input_streams(),
            len(self.layout.joints),
            scaled(channels, self.options.width),
            scaled(hidden, self.options.width),
            strides,
            self.options.dropout,
            len(self.data.classes),
            self.by_step,
        )
