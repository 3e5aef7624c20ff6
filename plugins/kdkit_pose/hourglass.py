"""The stacked hourglass (Newell et al., ECCV 2016), and OKDHP's branches on its trunk."""

from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional as F

import kdkit

TRUNK = "trunk"
"""`trunk0` is the stem's output, and `trunk2` what goes on after two stacks."""

StackCount = Annotated[int, Field(ge=1, le=16)]


class Unit(nn.Module):
    """A pre-activation bottleneck."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        middle, layers = outputs // 2, list[nn.Module]()
        for before, after, kernel in ((inputs, middle, 1), (middle, middle, 3), (middle, outputs, 1)):
            layers += [nn.BatchNorm2d(before), nn.ReLU(inplace=True), nn.Conv2d(before, after, kernel, 1, kernel // 2)]
        self.path = nn.Sequential(*layers)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.path(x) + self.shortcut(x)


class Glass(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.skip = Unit(width, width)
        inner = Glass(width, depth - 1) if depth > 1 else Unit(width, width)
        self.coarse = nn.Sequential(nn.MaxPool2d(2), Unit(width, width), inner, Unit(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + F.interpolate(self.coarse(x), scale_factor=2.0, mode="nearest")


class Stacks(nn.Module):
    def __init__(self, count: int, width: int, depth: int, joints: int) -> None:
        super().__init__()

        def body() -> nn.Module:
            ending = [nn.Conv2d(width, width, 1), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
            return nn.Sequential(Glass(width, depth), Unit(width, width), *ending)

        self.bodies = nn.ModuleList(body() for _ in range(count))
        self.scores = nn.ModuleList(nn.Conv2d(width, joints, 1) for _ in range(count))
        self.feature_links = nn.ModuleList(nn.Conv2d(width, width, 1) for _ in range(count - 1))
        self.score_links = nn.ModuleList(nn.Conv2d(joints, width, 1) for _ in range(count - 1))
        # Heatmaps are almost all zeros. At PyTorch's default scale, the first epochs go on unlearning noise.
        for parameter in self.scores.parameters():
            parameter.data.mul_(0.02)

    def forward(self, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Each stack's heatmaps, and what went into each."""
        heatmaps, trunk = [], []
        for number, (body, score) in enumerate(zip(self.bodies, self.scores, strict=True)):
            trunk.append(x)
            features = body(x)
            heatmaps.append(score(features))
            if number < len(self.feature_links):
                x = x + self.feature_links[number](features) + self.score_links[number](heatmaps[-1])
        return heatmaps, trunk


class HourglassNetwork(nn.Module):
    def __init__(self, stacks: int, width: int, depth: int, joints: int) -> None:
        super().__init__()
        first = [nn.Conv2d(3, width // 4, 7, 2, 3), nn.BatchNorm2d(width // 4), nn.ReLU(inplace=True)]
        rest = [Unit(width // 4, width // 2), nn.MaxPool2d(2), Unit(width // 2, width), Unit(width, width)]
        self.stem = nn.Sequential(*first, *rest)
        self.stacks = Stacks(stacks, width, depth, joints)

    def forward(self, images: Tensor) -> Tensor:
        return self.stacks(self.stem(images))[0][-1]


class Hourglass(kdkit.Architecture):
    """A stacked hourglass, which gives a heatmap for each joint at a quarter of the input's size."""

    name = "hourglass"
    head_layer = None
    module: HourglassNetwork

    class Options(kdkit.Options):
        stacks: StackCount = 2
        width: Annotated[int, Field(ge=8, le=1024, multiple_of=8)] = 256
        depth: Annotated[int, Field(ge=1, le=6)] = 4
        """How often an hourglass halves its maps. At 4, the input's sides must be multiples of 64."""

    def build(self) -> nn.Module:
        options, size = self.options, self.data.details.get("size", [])
        if any(side % (step := 4 * 2**options.depth) for side in size):
            raise kdkit.KdkitError(
                f"an hourglass of depth {options.depth} needs sides that are multiples of {step}, not {size}"
            )
        network = HourglassNetwork(options.stacks, options.width, options.depth, self.data.outputs)
        return network.to(memory_format=torch.channels_last)

    def forward(self, batch: kdkit.Batch) -> kdkit.Output:
        images = batch.inputs.contiguous(memory_format=torch.channels_last)
        heatmaps, trunk = self.module.stacks(self.module.stem(images))
        return kdkit.Output(heatmaps[-1], {f"{TRUNK}{n}": x for n, x in enumerate(trunk)}, heatmaps[:-1])


class HourglassBranch(kdkit.Teacher):
    """OKDHP's peer: stacks of its own on the student's stem and first stacks, trained with the student."""

    name = "hourglass_branch"
    kind = "trainable"

    class Options(kdkit.Options):
        shared: NonNegativeInt | None = None
        """How many of the student's stacks it builds on; by default half."""
        stacks: StackCount | None = None
        """How many it has of its own; by default as many as the student has beyond those. More make it unbalanced."""

    def attach(self, student: kdkit.Student) -> None:
        if not isinstance(student, Hourglass):
            raise kdkit.KdkitError(f"it builds on an `hourglass` student, and this one is '{student.name}'")
        theirs: Any = student.options
        shared = theirs.stacks // 2 if self.options.shared is None else self.options.shared
        if shared >= theirs.stacks:
            raise kdkit.KdkitError(f"`shared` must leave the student one of its {theirs.stacks} stacks to itself")
        self._start = f"{TRUNK}{shared}"
        stacks = Stacks(self.options.stacks or theirs.stacks - shared, theirs.width, theirs.depth, self.data.outputs)
        self.stacks = stacks.to(memory_format=torch.channels_last)

    def forward(self, batch: kdkit.Batch) -> kdkit.Output:
        raise kdkit.KdkitError("a branch has no stem, so it runs only together with its student")

    def teach(self, batch: kdkit.Batch, student: kdkit.Output) -> kdkit.Output:
        heatmaps, _ = self.stacks(student.features[self._start])
        return kdkit.Output(heatmaps[-1], auxiliary=heatmaps[:-1])
