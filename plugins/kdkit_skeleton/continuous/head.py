"""The layer that turns a frame encoder's features into CTC's logits."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

import kdkit


class TemporalHead(kdkit.Head):
    """A convolution over time, then a class for each step."""

    name = "temporal"

    class Options(kdkit.Options):
        reach: Annotated[int, Field(ge=0, le=32)] = 2
        """How many steps it looks ahead, and back."""

    def __init__(self, options: Any, features: int, outputs: int) -> None:
        super().__init__(options, features, outputs)
        self.steps = nn.Conv1d(features, features, 2 * self.options.reach + 1, padding=self.options.reach)
        self.classes = nn.Conv1d(features, outputs, 1)

    def forward(self, pooled: Tensor) -> Tensor:
        """[batch, features, steps] to [batch, classes, steps]."""
        if pooled.dim() != 3:
            raise kdkit.KdkitError("the head `temporal` is for signconv or stagcn, on the task `ctc`")
        return self.classes(pooled + torch.relu(self.steps(pooled)))
