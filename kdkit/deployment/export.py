"""The student as a deployer is given it."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

from kdkit.errors import KdkitError
from kdkit.interfaces.values import Inputs
from kdkit.pipeline.data import CPU, Data, in_batches

if TYPE_CHECKING:
    import onnx

type Arrays = dict[str, np.ndarray]

INPUT, OUTPUT = "input", "output"
FIRST_DYNAMO_OPSET = 18  # the newer exporter writes no older one, and the older exporter lacks many operators


class _ByName(nn.Module):
    """Gives a module that takes a dict the positional arguments that exporters need."""

    def __init__(self, module: nn.Module, example: dict[str, Tensor]) -> None:
        super().__init__()
        self.module = module
        self.example = example
        self.names = list(example)
        with _quiet_tracing(), suppress(RuntimeError):
            graph = torch.jit.trace(self.eval(), tuple(example.values()), check_trace=False).inlined_graph
            # The data may have inputs for the teachers alone. Exporters drop them, so the bundle must not ask for them.
            self.names = [name for name, value in zip(example, list(graph.inputs())[1:], strict=True) if value.uses()]

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.module(self.example | dict(zip(self.names, tensors, strict=True)))


class Export:
    def __init__(self, student: nn.Module, data: Data, most_samples: int | None = None) -> None:
        """`most_samples` caps what `samples` gives, for a quick trial before training."""
        self._data = data
        self._most_samples = most_samples
        inputs, student = data.plain(data.rows["train"][:1]).inputs, student.to(CPU).eval()
        self.module = _ByName(student, inputs) if isinstance(inputs, dict) else student
        """The student alone, in float32 and eval mode. It takes the values of `example` as arguments."""
        self.example = self.arrays(inputs)
        """One prepared sample, as a batch of one."""
        self.time_axis = data.source.time_axis
        self.open_frames = data.source.open_frames
        """The least and most frames that a deployment must take by default, if samples keep their own lengths."""

    def arrays(self, inputs: Inputs) -> Arrays:
        """Those of a batch's inputs that the student reads."""
        named = {name: inputs[name] for name in self.module.names} if isinstance(inputs, dict) else {INPUT: inputs}  # type: ignore[union-attr]
        return {name: tensor.contiguous().numpy() for name, tensor in named.items()}

    def samples(self, split: str, count: int) -> Iterator[Arrays]:
        """Up to `count` prepared samples, spread over `train` or `val`, each as a batch of one."""
        rows = np.random.default_rng(0).permutation(self._data.rows[split])[:count][: self._most_samples]
        for chunk in in_batches(rows):
            yield from one_by_one(self.arrays(self._data.plain(chunk).inputs))

    @torch.no_grad()
    def reference(self, inputs: Arrays) -> np.ndarray:
        """PyTorch's output."""
        return np.asarray(self.module(*map(torch.tensor, inputs.values())).numpy())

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
        self, path: Path, opset: int | Sequence[int] = 13, max_batch: int = 1, frames: tuple[int, int] | None = None
    ) -> onnx.ModelProto:
        """Writes one self-contained ONNX file, at the first of these opsets that can hold it; gives it as read back."""
        import onnx

        open_axes = {
            spec["name"]: [axis for axis, least in enumerate(spec["min_shape"]) if least != spec["max_shape"][axis]]
            for spec in self.input_specs(max_batch, frames)
        }
        failures = []
        for version in [opset] if isinstance(opset, int) else opset:
            try:
                self._write_onnx(path, version, open_axes)
                break
            except RuntimeError as error:
                failures.append(f"opset {version}: {str(error.__cause__ or error).strip().splitlines()[0]}")
        else:
            raise KdkitError("the student cannot be exported to ONNX " + "; nor to ".join(failures))
        model = onnx.load(path)
        if lost := set(self.example) - {value.name for value in model.graph.input}:
            raise KdkitError(
                f"the exported student ignores its `{min(lost)}`: tracing kept the example's values instead"
            )
        return model

    def _write_onnx(self, path: Path, opset: int, open_axes: dict[str, list[int]]) -> None:
        named = {name: {axis: "frames" if axis else "batch" for axis in axes} for name, axes in open_axes.items()}
        example = tuple(map(torch.tensor, self.example.values()))
        settings: dict[str, Any] = {"input_names": list(self.example), "output_names": [OUTPUT], "opset_version": opset}
        if opset < FIRST_DYNAMO_OPSET:
            named[OUTPUT] = {0: "batch"} if any(0 in axes for axes in open_axes.values()) else {}
            named[OUTPUT] |= {self.time_axis: "steps"} if self.open_frames and self.time_axis else {}
            settings |= {"dynamo": False, "dynamic_axes": {name: axes for name, axes in named.items() if axes}}
        else:
            # It would take an axis of length 1 to be fixed.
            example = tuple(
                torch.cat([x, x]) if 0 in axes else x for x, axes in zip(example, open_axes.values(), strict=True)
            )
            shapes = tuple(named.values())
            settings |= {"dynamo": True, "external_data": False, "verbose": False}
            settings["dynamic_shapes"] = (shapes,) if isinstance(self.module, _ByName) else shapes
        with _quiet_tracing():
            torch.onnx.export(self.module, example, str(path), **settings)


@contextmanager
def _quiet_tracing() -> Iterator[None]:
    """Without deprecation and tracing chatter, since the outputs are compared instead; and without fused attention."""
    fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), _without_graph_dump():
            yield
    finally:
        logging.disable(logging.NOTSET)
        torch.backends.mha.set_fastpath_enabled(fused)


def _without_graph_dump() -> Any:
    """The older exporter prints the whole graph when it meets an operator that it lacks."""
    return mock.patch.object(torch._C, "_jit_onnx_log", lambda *_: None)


def one_by_one(batch: Arrays) -> Iterator[Arrays]:
    for index in range(len(next(iter(batch.values())))):
        yield {name: array[index : index + 1] for name, array in batch.items()}
