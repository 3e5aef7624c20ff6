"""The frame that the four published graph networks share: input norm, ten blocks, mean, classifier.

Attribute names in these models are the official checkpoints' keys, which is why some are terse.
"""

import math
from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

import kdkit
from kdkit_skeleton.models.base import SkeletonModel, StreamNames, Width, scaled
from kdkit_skeleton.models.streams import Streams

CHANNEL_GROUPS = 16  # SL-GCN's groups, and so the multiple that every width is rounded to


class BlockPlan(NamedTuple):
    number: int
    inputs: int
    outputs: int
    stride: int


class GraphNetwork(nn.Module):
    """Subclasses add their blocks and a classifier, and implement `run_blocks` and `classify`."""

    def __init__(self, streams: Streams, joints: int, people: int, width: float) -> None:
        super().__init__()
        self.streams = streams
        self.data_bn = nn.BatchNorm1d(people * joints * streams.channels)
        widths = [scaled(channels, width, CHANNEL_GROUPS) for channels in [64] * 4 + [128] * 3 + [256] * 3]
        self.plan = [
            BlockPlan(number, inputs, outputs, stride=2 if number in (5, 8) else 1)
            for number, (inputs, outputs) in enumerate(zip([streams.channels, *widths], widths, strict=False), 1)
        ]

    def forward(self, clips: Tensor) -> Tensor:
        batch, _, frames, joints, people = clips.shape
        x = self.streams(clips.permute(0, 4, 1, 2, 3).flatten(0, 1))
        x = x.reshape(batch, people, -1, frames, joints).permute(0, 1, 4, 2, 3).reshape(batch, -1, frames)
        x = self.data_bn(x).reshape(batch * people, joints, -1, frames).permute(0, 2, 3, 1)
        x = self.run_blocks(channels_last(x))
        return self.classify(x.mean((2, 3)).reshape(batch, people, -1).mean(1))

    def run_blocks(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def classify(self, pooled: Tensor) -> Tensor:
        raise NotImplementedError


class NumberedBlocks(GraphNetwork):
    """The naming of CTR-GCN, TD-GCN and SL-GCN: blocks `l1` to `l10`, then `fc`."""

    def assemble(self, blocks: Iterable[nn.Module], classes: int) -> None:
        for plan, block in zip(self.plan, blocks, strict=True):
            self.add_module(f"l{plan.number}", block)
        self.fc = nn.Linear(self.plan[-1].outputs, classes)
        nn.init.normal_(self.fc.weight, std=math.sqrt(2 / classes))

    def run_blocks(self, x: Tensor) -> Tensor:
        for plan in self.plan:
            x = self.get_submodule(f"l{plan.number}")(x)
        return x

    def classify(self, pooled: Tensor) -> Tensor:
        return self.fc(pooled)


class GraphModel(SkeletonModel):
    class Options(kdkit.Options):
        width: Width = 1.0
        """Multiplies every block's channels. Official checkpoints need 1."""
        streams: StreamNames = Field(default=["joint"])
        """The inputs, side by side as channels."""
        people: PositiveInt = 1
        """Skeletons in each clip."""

    def frame_arguments(self) -> tuple[Streams, int, int, float]:
        return self.input_streams(), len(self.layout.joints), self.options.people, self.options.width


def channels_last(x: Tensor) -> Tensor:
    """The memory layout in which convolutions are fastest."""
    return x.contiguous(memory_format=torch.channels_last)


class Pointwise(nn.Conv2d):
    """A 1x1 convolution that skips frames by slicing: the strided kernel's backward pass can crash on AVX2."""

    def __init__(self, inputs: int, outputs: int, frame_stride: int = 1) -> None:
        super().__init__(inputs, outputs, 1)
        self.frame_stride = frame_stride
        initialise(self)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x if self.frame_stride == 1 else channels_last(x[:, :, :: self.frame_stride]))


def temporal(channels: int, kernel: int, stride: int, dilation: int = 1) -> nn.Conv2d:
    padding = dilation * (kernel - 1) // 2
    return initialise(nn.Conv2d(channels, channels, (kernel, 1), (stride, 1), (padding, 0), (dilation, 1)))


def initialise(conv: nn.Conv2d) -> nn.Conv2d:
    nn.init.kaiming_normal_(conv.weight, mode="fan_out")
    assert conv.bias is not None
    nn.init.zeros_(conv.bias)
    return conv


def conv_bn(conv: nn.Conv2d) -> nn.Sequential:
    return nn.Sequential(OrderedDict(conv=conv, bn=nn.BatchNorm2d(conv.out_channels)))


def residual(plan: BlockPlan) -> nn.Module | None:
    """The path around a whole block; the first block has none."""
    if plan.number == 1:
        return None
    if plan.inputs == plan.outputs and plan.stride == 1:
        return nn.Identity()
    return conv_bn(Pointwise(plan.inputs, plan.outputs, plan.stride))


def graph_shortcut(plan: BlockPlan) -> nn.Module:
    """The path around a block's graph convolution."""
    if plan.inputs == plan.outputs:
        return nn.Identity()
    return nn.Sequential(Pointwise(plan.inputs, plan.outputs), nn.BatchNorm2d(plan.outputs))


def quiet_norm(channels: int) -> nn.BatchNorm2d:
    """Starts near zero, so that a new block is little more than its shortcut."""
    norm = nn.BatchNorm2d(channels)
    nn.init.constant_(norm.weight, 1e-6)
    return norm
