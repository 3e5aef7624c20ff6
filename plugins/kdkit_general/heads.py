"""Final layers that any model can take in place of its own."""

from typing import Any

from pydantic import PositiveInt
from torch import Tensor, nn

import kdkit


class LinearHead(kdkit.Head):
    """One linear layer."""

    name = "linear"

    def __init__(self, options: Any, features: int, outputs: int) -> None:
        super().__init__(options, features, outputs)
        self.layer = nn.Linear(features, outputs)

    def forward(self, pooled: Tensor) -> Tensor:
        return self.layer(pooled)


class MLPHead(kdkit.Head):
    """Linear, ReLU, linear."""

    name = "mlp"

    class Options(kdkit.Options):
        hidden: PositiveInt | None = None
        """The middle width; by default that of the pooled features."""

    def __init__(self, options: Any, features: int, outputs: int) -> None:
        super().__init__(options, features, outputs)
        hidden = self.options.hidden or features
        self.layers = nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, outputs))

    def forward(self, pooled: Tensor) -> Tensor:
        return self.layers(pooled)
