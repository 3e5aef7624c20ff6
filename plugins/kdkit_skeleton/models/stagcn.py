"""A light graph network with attention over joints and over frames.

MAG-KD publishes its students' parameter counts and those two attentions; the layer plan here is our own.
"""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kdkit_skeleton.models.base import scaled
from kdkit_skeleton.models.gcn import channels_last
from kdkit_skeleton.models.graphs import directed_adjacency
from kdkit_skeleton.models.presence import presence, step_logits, strided
from kdkit_skeleton.models.streams import Streams
from kdkit_skeleton.models.student import Depthwise, StudentModel

# (channels, frame stride) of the stem and of each block. Time shrinks before the layers widen, so that most
# parameters work on few frames.
PLANS = {
    "m": [(48, 2), (64, 2), (96, 1), (128, 2), (200, 1), (264, 1)],
    "s": [(24, 2), (32, 2), (40, 1), (48, 2), (56, 1), (68, 1)],
}


class Block(nn.Module):
    """Mix frames, mix joints, mix channels; then gate each joint and each frame."""

    def __init__(self, inputs: int, outputs: int, stride: int, adjacency: Tensor) -> None:
        super().__init__()
        self.stride = stride
        self.frames = Depthwise(inputs, (5, 1), (stride, 1))
        self.graphs = nn.Parameter(adjacency.permute(2, 0, 1).flatten(0, 1).clone())  # [joint * subset, source]
        self.channels = nn.Conv2d(len(adjacency) * inputs, outputs, 1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.shortcut = nn.Conv2d(inputs, outputs, 1)
        self.attention = nn.Conv2d(outputs, 2, 1)

    def forward(self, x: Tensor, present: Tensor | None = None) -> Tensor:
        """`present` marks the output's frames that count, in a sentence."""
        y = self.frames(x).permute(0, 2, 3, 1)
        batch, frames, joints, _ = y.shape
        y = (self.graphs @ y).reshape(batch, frames, joints, -1).permute(0, 3, 1, 2)
        skipped = x if self.stride == 1 else F.avg_pool2d(x, 1, (self.stride, 1))  # a slice that ncnn has
        y = torch.relu_(self.norm(self.channels(y)) + self.shortcut(skipped))
        scores = self.attention(y)
        if present is None:
            joint_gate = torch.sigmoid(scores[:, :1].mean(2, keepdim=True))
        else:
            shares = present / present.sum(2, keepdim=True).clamp_min(1)
            joint_gate = torch.sigmoid((scores[:, :1] * shares).sum(2, keepdim=True)).to(y.dtype)
        frame_gate = torch.sigmoid(scores[:, 1:].mean(3, keepdim=True))
        return y * ((0.5 + joint_gate) * (0.5 + frame_gate))


class STAGCNNetwork(nn.Module):
    def __init__(
        self,
        streams: Streams,
        adjacency: Tensor,
        plan: list[tuple[int, int]],
        dropout: float,
        classes: int,
        by_step: bool,
    ) -> None:
        super().__init__()
        (channels, stride), joints = plan[0], adjacency.shape[1]
        self.streams = streams
        self.by_step = by_step
        self.stem = nn.Sequential(
            nn.BatchNorm2d(streams.channels),
            nn.Conv2d(streams.channels, channels, (3, 1), (stride, 1), (1, 0), bias=False),
            nn.BatchNorm2d(channels),
        )
        # Weights are shared between joints, so this is what tells a thumb from an elbow.
        self.joint_identity = nn.Parameter(torch.randn(1, channels, 1, joints) * 0.5)
        self.blocks = nn.Sequential()
        for outputs, stride in plan[1:]:
            self.blocks.append(Block(channels, outputs, stride, adjacency))
            channels = outputs
        self.dropout = nn.Dropout(dropout)
        self.fc = nn.Linear(channels, classes)

    def forward(self, clips: Tensor) -> Tensor:
        x = channels_last(self.streams(clips.flatten(3)))
        if self.by_step:
            return self._steps(x, presence(clips.flatten(3)))
        x = self.stem(x)
        x = self.blocks(torch.relu_(x + self.joint_identity.to(x.dtype)))
        return self.fc(self.dropout(x.mean((2, 3))))

    def _steps(self, x: Tensor, present: Tensor) -> Tensor:
        input_norm, convolution, norm = self.stem
        x = norm(convolution(input_norm(x) * present))
        x, present = (
            torch.relu_(x + self.joint_identity.to(x.dtype)),
            strided(present, cast(nn.Conv2d, convolution).stride[0]),
        )
        for block in self.blocks:
            x, present = x * present.to(x.dtype), strided(present, cast(Block, block).stride)
            x = block(x, present)
        return step_logits(self.fc, self.dropout(x.mean(3)), present)


class STAGCN(StudentModel):
    """MAG-KD's student: a light graph network with spatial and temporal attention."""

    name = "stagcn"

    def build(self) -> nn.Module:
        plan = [(scaled(channels, self.options.width, 4), stride) for channels, stride in PLANS[self.options.size]]
        adjacency = directed_adjacency(self.layout)
        return STAGCNNetwork(
            self.input_streams(), adjacency, plan, self.options.dropout, len(self.data.classes), self.by_step
        )
