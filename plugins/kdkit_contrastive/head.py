"""The projection head, with MLCKD's auxiliary branches."""

from dataclasses import replace
from typing import Any

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

import kdkit

LEVEL = "level"


def _projection(features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(features, features), nn.ReLU(inplace=True), nn.Linear(features, width))


def _separable(inputs: int, outputs: int) -> list[nn.Module]:
    depthwise = nn.Conv2d(inputs, inputs, 3, 2, 1, groups=inputs, bias=False)
    pointwise = nn.Conv2d(inputs, outputs, 1, bias=False)
    return [
        depthwise,
        nn.BatchNorm2d(inputs),
        nn.ReLU(inplace=True),
        pointwise,
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    ]


class Projection(kdkit.Head):
    """Linear, ReLU, linear, to an embedding; and, for MLCKD, a depthwise-separable branch on each of some stages."""

    name = "projection"

    class Options(kdkit.Options):
        width: PositiveInt = 128
        """Of each embedding."""
        branches: NonNegativeInt | list[str] = 0
        """How many stages before the last get one, or their layers' names. They give `level1`, `level2` and so on."""
        widest: PositiveInt = 512
        """A branch's blocks double the channels up to this."""

    def __init__(self, options: Any, features: int, outputs: int) -> None:
        super().__init__(options, features, outputs)
        self.final = _projection(features, self.options.width)
        self.branches = nn.ModuleList()

    def forward(self, pooled: Tensor) -> Tensor:
        return self.final(pooled)

    def attach(self, backbone: kdkit.OutputShape) -> None:
        wanted, stages = self.options.branches, backbone.stages[:-1]
        if isinstance(wanted, int) and wanted > len(stages):
            raise kdkit.KdkitError(
                f"`branches: {wanted}` needs as many stages before the last, and at this input size it has "
                f"{kdkit.first_few(stages) or 'none'}. Ask for fewer, or name layers; `kdkit layers` lists them"
            )
        self.reads = stages[len(stages) - wanted :] if isinstance(wanted, int) else wanted
        for number, layer in enumerate(self.reads):
            if len(shape := backbone.of(layer)) != 3:
                raise kdkit.KdkitError(f"a branch needs a map, and {layer} gives {list(shape)}")
            channels, blocks = shape[0], []
            for _ in range(len(self.reads) - number):  # so that every branch ends about as deep as the backbone
                blocks += _separable(channels, channels := min(2 * channels, self.options.widest))
            pooling = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
            self.branches.append(nn.Sequential(*blocks, *pooling, _projection(channels, self.options.width)))

    def extend(self, output: kdkit.Output) -> kdkit.Output:
        embeddings = [branch(output.features[layer]) for layer, branch in zip(self.reads, self.branches, strict=True)]
        levels = {f"{LEVEL}{number}": embedding for number, embedding in enumerate(embeddings, 1)}
        return replace(output, features=output.features | levels, auxiliary=[*output.auxiliary, *embeddings])
