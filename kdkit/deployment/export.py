"""The student as a deployer is given it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from kdkit.errors import KdkitError
from kdkit.interfaces.values import Inputs
from kdkit.pipeline.data import Data, in_batches

if TYPE_CHECKING:
    import onnx

Arrays = dict[str, np.ndarray]

INPUT, OUTPUT = "input", "output"
_CPU = torch.device("cpu")


class _ByName(nn.Module):
    """Gives a module that takes a dict the positional arguments that exporters need."""

    def __init__(self, module: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.module = module
        self.names = names

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.module(dict(zip(self.names, tensors, strict=True)))


class Export:
    def __init__(self, student: nn.Module, data: Data, most_samples: int | None = None) -> None:
        """`most_samples` caps what `samples` gives, for a quick trial before training."""
        self._data = data
        self._most_samples = most_samples
        inputs = data.plain(data.rows["train"][:1], _CPU).inputs
        self.module = (_ByName(student, list(inputs)) if isinstance(inputs, dict) else student).to(_CPU).eval()
        """The student alone, in float32 and eval mode. It takes the values of `example` as arguments."""
        self.example = as_arrays(inputs)
        """One prepared sample, as a batch of one."""
        self.time_axis = data.source.time_axis

    def samples(self, split: str, count: int) -> Iterator[Arrays]:
        """Up to `count` prepared samples, spread over `train` or `val`, each as a batch of one."""
        rows = np.random.default_rng(0).permutation(self._data.rows[split])[:count][: self._most_samples]
        for chunk in in_batches(rows):
            yield from one_by_one(as_arrays(self._data.plain(chunk, _CPU).inputs))

    @torch.no_grad()
    def reference(self, inputs: Arrays) -> np.ndarray:
        """PyTorch's output."""
        return np.asarray(self.module(*map(torch.from_numpy, inputs.values())).numpy())

    def input_specs(self, max_batch: int = 1, frames: tuple[int, int] | None = None) -> list[dict[str, Any]]:
        """The manifest's `inputs`."""
        specs = []
        for name, array in self.example.items():
            least, most = list(array.shape), [max_batch, *array.shape[1:]]
            if frames:
                if self.time_axis is None:
                    raise KdkitError("`frames` needs data with a time axis")
                if not frames[0] <= (trained := array.shape[self.time_axis]) <= frames[1]:
                    raise KdkitError(f"`frames: {list(frames)}` must include the {trained} that the student learned on")
                least[self.time_axis], most[self.time_axis] = frames
            shapes = {"shape": list(array.shape), "min_shape": least, "max_shape": most}
            specs.append({"name": name, "dtype": array.dtype.name, **shapes})
        return specs

    def onnx(
        self, path: Path, opset: int = 13, max_batch: int = 1, frames: tuple[int, int] | None = None
    ) -> onnx.ModelProto:
        """Writes one self-contained ONNX file, and gives it as read back."""
        import onnx

        dynamic = {
            spec["name"]: {
                axis: "frames" if axis else "batch"
                for axis, (least, most) in enumerate(zip(spec["min_shape"], spec["max_shape"], strict=True))
                if least != most
            }
            for spec in self.input_specs(max_batch, frames)
        } | {OUTPUT: {0: "batch"} if max_batch > 1 else {}}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # deprecation and tracing chatter; the outputs are compared instead
                torch.onnx.export(
                    self.module,
                    tuple(map(torch.from_numpy, self.example.values())),
                    str(path),
                    input_names=list(self.example),
                    output_names=[OUTPUT],
                    opset_version=opset,
                    dynamic_axes={name: axes for name, axes in dynamic.items() if axes},
                    dynamo=False,  # the newer exporter cannot write below opset 18
                )
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[0]
            raise KdkitError(f"the student cannot be exported to ONNX opset {opset}: {cause}") from error
        model = onnx.load(path)
        if lost := set(self.example) - {value.name for value in model.graph.input}:
            raise KdkitError(
                f"the exported student ignores its `{min(lost)}`: tracing kept the example's values instead"
            )
        return model


def as_arrays(inputs: Inputs) -> Arrays:
    named = inputs if isinstance(inputs, dict) else {INPUT: inputs}
    return {name: tensor.contiguous().numpy() for name, tensor in named.items()}


def one_by_one(batch: Arrays) -> Iterator[Arrays]:
    for index in range(len(next(iter(batch.values())))):
        yield {name: array[index : index + 1] for name, array in batch.items()}
