"""A residual network of any width, for students far smaller than the libraries offer."""

from collections import OrderedDict
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

import kdkit
from kdkit_vision.edge.resample import sides_of
from kdkit_vision.models.base import in_channels_last


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        first, second = _convolution(inputs, outputs, 3, stride), _convolution(outputs, outputs, 3)
        self.path = nn.Sequential(*first, nn.ReLU(inplace=True), *second)
        self.shortcut = nn.Sequential(*_convolution(inputs, outputs, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.path(x) + self.shortcut(x)).relu_()


class SmallResNet(kdkit.Architecture):
    """A ResNet with a convolutional stem, and 1.2 M parameters by default."""

    name = "resnet"
    head_layer = "fc"

    class Options(kdkit.Options):
        width: Annotated[int, Field(ge=8, le=512, multiple_of=8)] = 32
        """The first stage's channels; each later stage has twice as many."""
        blocks: Annotated[list[PositiveInt], Field(min_length=1, max_length=6)] = Field(default=[1, 1, 1, 1])
        """The residual blocks in each stage."""
        stem_stride: Literal[1, 2, 4] | None = None
        """By default 4, or less where the first stage would be under 16 pixels across."""

    def build(self) -> nn.Module:
        width, size = self.options.width, min(sides_of(self.rendering.get("size", 224)))
        stride = self.options.stem_stride or min(4, max(1, size // 16))
        stem = [*_convolution(3, max(8, width // 2), 3, min(2, stride)), nn.ReLU(inplace=True)]
        stem += [*_convolution(max(8, width // 2), width, 3, 2 if stride == 4 else 1), nn.ReLU(inplace=True)]
        layers: OrderedDict[str, nn.Module] = OrderedDict(stem=nn.Sequential(*stem))
        for number, count in enumerate(self.options.blocks):
            inputs, width = width, width * 2 if number else width
            rest = (Block(width, width, 1) for _ in range(count - 1))
            layers[f"stage{number + 1}"] = nn.Sequential(Block(inputs, width, 2 if number else 1), *rest)
        layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(width, self.data.outputs)}
        return nn.Sequential(layers).to(memory_format=torch.channels_last)

    def forward(self, batch: kdkit.Batch) -> kdkit.Output:
        return super().forward(in_channels_last(batch))
