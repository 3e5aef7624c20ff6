"""Teachers, students, and the architectures that serve as either."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from kdkit.errors import KdkitError, located
from kdkit.interfaces.component import Component
from kdkit.interfaces.values import Batch, DataSpec, Output, OutputShape
from kdkit.maths.alignment import as_vector
from kdkit.maths.layers import Ending, Layer, tapped
from kdkit.maths.precision import Float32Outputs
from kdkit.maths.probabilities import LastActivation, OutputKind, as_logits

FIND = "?"
"""As a `head_layer`: found by running the model."""


class Network(Component, nn.Module, ABC):
    """What teachers and students have in common."""

    head_layer: str | None = None
    """The name, in `bare()`, of the linear layer that a recipe's `head` replaces."""

    ending: Ending = "head"
    """What it makes of that layer's output. kdkit finds out when it finds the layer."""

    output_kind: OutputKind = "logits"
    """What `forward` gives. kdkit finds out from the values, and turns probabilities into logits."""

    pretrained: ClassVar[bool] = False
    """True if it brings its own weights, so that a recipe need give no `checkpoint`. An option may have this name."""

    bound_to: ClassVar[tuple[str, ...]] = ()
    """Options that change what its weights mean but not their shapes. A checkpoint with other values is refused."""

    least_batch = 1
    """If it fills a smaller batch up to this size, so that its FLOPs for one sample can be counted."""

    classes: list[str] | None = None
    """What its own weights' logits stand for, if it knows; kdkit matches them to the data's classes by name."""

    def __init__(self, options: Any, data: DataSpec) -> None:
        super().__init__(options)
        self.data = data
        self.rendering = data.rendering_for({})
        """How it wants its inputs; see `DataSpec.rendering_for`."""
        self.taps: dict[str, Layer] = {}
        self.origin: dict[str, Any] = {}

    @abstractmethod
    def forward(self, batch: Batch) -> Output: ...

    def __call__(self, batch: Batch) -> Output:
        """`forward`, with the tapped layers and whatever its head makes of them."""
        is_rounded = self.data.needs_full_precision and torch.is_autocast_enabled(batch.target.device.type)
        with (
            self.explaining_failure(batch),
            Float32Outputs(self.data.outputs) if is_rounded else nullcontext(),
            tapped(self.bare(), self.taps) as found,
        ):
            output: Output = super().__call__(batch)
        if self.output_kind != "logits":
            output = replace(output, logits=as_logits(output.logits, self.output_kind))
        if not self.taps:
            return output
        output = replace(output, features=output.features | found)
        head = self.head() if self.head_layer else None
        return head.extend(output) if isinstance(head, Head) and head.reads else output

    @contextmanager
    def explaining_failure(self, batch: Batch) -> Iterator[None]:
        try:
            yield
        except KdkitError:
            raise
        except Exception as error:
            inputs = batch.inputs if isinstance(batch.inputs, dict) else {"its input": batch.inputs}
            given = ", ".join(f"{name} as {tensor.dtype} {list(tensor.shape)}" for name, tensor in inputs.items())
            samples = "one sample" if len(batch) == 1 else f"{len(batch)} samples"
            raise KdkitError(f"the model fails on {samples}, given {given}: {located(error)}") from error

    def files_read(self) -> list[Path]:
        """Those that it was made from, beyond what its options name. kdkit looks for earlier runs among them."""
        return []

    def fingerprint(self) -> str:
        """A digest of whatever decides its outputs beyond its source, its options and its pretrained weights."""
        return ""

    def bare(self) -> nn.Module:
        """The module whose weights are saved and loaded."""
        return self

    def published_weights(self) -> dict[str, Tensor] | None:
        """A pretrained model's weights, unless its constructor loads them. Not asked for if there is a checkpoint."""
        return None

    def adapt_checkpoint(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Rename, reshape or drop what other people's checkpoints hold differently. The rest must match exactly."""
        return weights

    def start_epoch(self, epoch: int, epochs: int) -> None:
        """Called before each training epoch, for regularisers that follow a schedule."""

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def head(self) -> nn.Module:
        if self.head_layer is None:
            raise KdkitError(f"'{self.name}' does not end in a linear layer, which a new `head` or `freeze` needs")
        return self.bare().get_submodule(self.head_layer)


class Teacher(Network):
    """Gives an `Output` for a `Batch`."""

    kind: ClassVar[Literal["frozen", "trainable", "lookup"]] = "frozen"
    """A frozen teacher's outputs can be stored. A trainable one learns beside the student. A look-up answers by id."""

    def attach(self, student: Student) -> None:
        """A trainable teacher sizes its layers from the student here. It must keep no reference to it."""

    def teach(self, batch: Batch, student: Output) -> Output:
        """A trainable teacher overrides this to read the student's features."""
        return self(batch)

    def lacks(self, ids: Sequence[str]) -> list[str]:
        """For a look-up: the samples among these that it has no answer for."""
        return []


class Student(Network):
    """Gives an `Output` for a `Batch`, and the bare module to deploy."""

    @abstractmethod
    def bare(self) -> nn.Module:
        """The plain module, which is what a run saves."""

    def deployed(self) -> nn.Module:
        """The module from `Batch.inputs` to logits that is exported."""
        return self.bare()


class Architecture(Teacher, Student):
    """A plain module as both teacher and student: implement `build`, and register the class with either hook."""

    head_layer: str | None = FIND

    def __init__(self, options: Any, data: DataSpec) -> None:
        super().__init__(options, data)
        self.module = self.build()

    @abstractmethod
    def build(self) -> nn.Module:
        """A module sized from `self.options` and `self.data`."""

    def predict(self, inputs: Any) -> Tensor:
        """Override this if `self.module` is not simply called with the inputs, or gives more than logits."""
        return self.module(inputs)

    def bare(self) -> nn.Module:
        return self.module

    def deployed(self) -> nn.Module:
        is_plain = type(self).predict is Architecture.predict and self.ending != "squashed"
        return self.module if is_plain and self.output_kind == "logits" else _Predicting(self)

    def logits(self, inputs: Any) -> Tensor:
        """From before a final softmax or sigmoid."""
        if self.ending != "squashed":
            return self.predict(inputs)
        with LastActivation() as activation:
            outputs = self.predict(inputs)
        return activation.logits_of(outputs)

    def pooled(self, head_input: Tensor) -> Tensor:
        """The feature of that name. Override this if the head reads positions that must not be averaged."""
        return as_vector(head_input)

    def forward(self, batch: Batch) -> Output:
        if self.head_layer in (None, FIND):
            logits = self.logits(batch.inputs)
            return Output(logits, {"pooled": as_vector(logits)})
        features: dict[str, Tensor] = {}
        with self.head().register_forward_pre_hook(lambda _, inputs: features.update(pooled=self.pooled(inputs[0]))):
            return Output(self.logits(batch.inputs), features)


class _Predicting(nn.Module):
    def __init__(self, network: Architecture) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Any) -> Tensor:
        return as_logits(self.network.logits(inputs), self.network.output_kind)


class Head(Component, nn.Module, ABC):
    """Maps a model's pooled features to its logits."""

    reads: Sequence[str] = ()
    """The backbone's layers that `extend` is given."""

    def __init__(self, options: Any, features: int, outputs: int) -> None:
        super().__init__(options)
        self.in_features = features

    @abstractmethod
    def forward(self, pooled: Tensor) -> Tensor: ...

    def attach(self, backbone: OutputShape) -> None:
        """A head with branches on the backbone's layers builds them here, and sets `reads`."""

    def extend(self, output: Output) -> Output:
        """Adds what those branches give. It is no part of what is deployed."""
        return output
