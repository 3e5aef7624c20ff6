"""Teachers, students, and the architectures that serve as either."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from kdkit.errors import KdkitError
from kdkit.interfaces.component import Component
from kdkit.interfaces.values import Batch, DataSpec, Output


class Network(Component, nn.Module, ABC):
    """What teachers and students have in common."""

    head_layer: ClassVar[str | None] = None
    """The name, in `bare()`, of the linear layer that a recipe's `head` replaces."""

    pretrained: ClassVar[bool] = False
    """True if its constructor loads its weights, so that a recipe need give no `checkpoint`."""

    bound_to: ClassVar[tuple[str, ...]] = ()
    """Options that change what its weights mean but not their shapes. A checkpoint with other values is refused."""

    def __init__(self, options: Any, data: DataSpec) -> None:
        super().__init__(options)
        self.data = data

    @abstractmethod
    def forward(self, batch: Batch) -> Output: ...

    def bare(self) -> nn.Module:
        """The module whose weights are saved and loaded."""
        return self

    def adapt_checkpoint(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Rename, reshape or drop what other people's checkpoints hold differently. The rest must match exactly."""
        return weights

    def start_epoch(self, epoch: int, epochs: int) -> None:
        """Called before each training epoch, for regularisers that follow a schedule."""

    def head(self) -> nn.Module:
        if self.head_layer is None:
            raise KdkitError(f"'{self.name}' has no separate head, so it takes neither `head` nor `train.freeze`")
        return self.bare().get_submodule(self.head_layer)


class Teacher(Network):
    """Gives an `Output` for a `Batch`."""

    kind: ClassVar[Literal["frozen", "trainable", "lookup"]] = "frozen"
    """A frozen teacher's outputs can be stored. A trainable one learns beside the student. A look-up answers by id."""

    def teach(self, batch: Batch, student: Output) -> Output:
        """A trainable teacher overrides this to read the student's features."""
        output: Output = self(batch)
        return output


class Student(Network):
    """Gives an `Output` for a `Batch`, and the bare module to deploy."""

    @abstractmethod
    def bare(self) -> nn.Module:
        """The plain module from `Batch.inputs` to logits. It is what a run saves and exports."""


class Architecture(Teacher, Student):
    """A plain module as both teacher and student: implement `build`, and register the class with either hook."""

    head_layer: ClassVar[str | None] = "fc"

    def __init__(self, options: Any, data: DataSpec) -> None:
        super().__init__(options, data)
        self.module = self.build()

    @abstractmethod
    def build(self) -> nn.Module:
        """A module from inputs to logits, sized from `self.options` and `self.data`."""

    def bare(self) -> nn.Module:
        return self.module

    def forward(self, batch: Batch) -> Output:
        features: dict[str, Tensor] = {}
        with self.head().register_forward_pre_hook(lambda _, inputs: features.update(pooled=inputs[0])):
            return Output(self.module(batch.inputs), features)


class Head(Component, nn.Module, ABC):
    """Maps a model's pooled features to its logits."""

    def __init__(self, options: Any, features: int, outputs: int) -> None:
        super().__init__(options)

    @abstractmethod
    def forward(self, pooled: Tensor) -> Tensor: ...
