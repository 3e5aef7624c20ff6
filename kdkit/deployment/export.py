"""The student as a deployer is given it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from kdkit.errors import KdkitError
from kdkit.interfaces.values import Inputs
from kdkit.pipeline.data import CPU, Data, in_batches

if TYPE_CHECKING:
    from onnx import ModelProto

type Arrays = dict[str, np.ndarray]

INPUT, OUTPUT = "input", "output"


class _ByName(nn.Module):
    """Gives a module that takes a dict the positional arguments that exporters need."""

    def __init__(self, module: nn.Module, example: dict[str, Tensor]) -> None:
        super().__init__()
        self.module = module
        self.shapes = {name: (tensor.shape[1:], tensor.dtype) for name, tensor in example.items()}
        self.names = list(example)
        # The data may have inputs for the teachers alone, which the bundle must not ask for.
        self.names = self._names_read(tuple(example.values())) or self.names

    def _names_read(self, example: tuple[Tensor, ...]) -> list[str]:
        try:
            program = torch.export.export(self.eval(), example)
        except Exception:  # a deployer that needs a graph fails in the same way, and says why
            return self.names
        used = {node.name for node in program.graph.find_nodes(op="placeholder") if node.users}
        return [
            name for name, node in zip(self.names, program.graph_signature.user_inputs, strict=True) if node in used
        ]

    def forward(self, *tensors: Tensor) -> Tensor:
        given, rows = dict(zip(self.names, tensors, strict=True)), tensors[0].shape[0]
        return self.module(
            {
                name: given[name] if name in given else torch.zeros(rows, *shape, dtype=dtype)
                for name, (shape, dtype) in self.shapes.items()
            }
        )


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
        self._captured: dict[str, Any] = {}  # exporting takes seconds, so deployers share its result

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
    ) -> ModelProto:
        """Writes one self-contained ONNX file, at the first of these opsets that can hold the student."""
        import onnx

        from kdkit.deployment.onnx_graph import at_opset, capture
        from kdkit.deployment.opsets import EXPORTED_OPSET, CannotLower

        specs = self.input_specs(max_batch, frames)
        open_axes = {
            spec["name"]: [axis for axis, least in enumerate(spec["min_shape"]) if least != spec["max_shape"][axis]]
            for spec in specs
        }
        # Two samples are enough to keep the batch axis open.
        longest = {spec["name"]: [min(2, max_batch), *spec["max_shape"][1:]] for spec in specs}
        example = {name: torch.tensor(stretched(array, longest[name])) for name, array in self.example.items()}
        failures = []
        for version in [opset] if isinstance(opset, int) else opset:
            exported = max(version, EXPORTED_OPSET)
            if (key := repr([open_axes, longest, exported])) not in self._captured:
                self._captured[key] = capture(self.module, example, open_axes, exported)
            try:
                model = at_opset(self._captured[key], version)
            except CannotLower as error:
                failures.append(f"opset {version}: {error}")
            else:
                onnx.save(model, path)
                return model
        raise KdkitError("the student cannot be exported to ONNX " + "; nor to ".join(failures))


def one_by_one(batch: Arrays) -> Iterator[Arrays]:
    for index in range(len(next(iter(batch.values())))):
        yield {name: array[index : index + 1] for name, array in batch.items()}


def stretched(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resized to `shape`, by repeating or dropping positions along each axis."""
    return array[np.ix_(*(np.arange(new) * old // new for old, new in zip(array.shape, shape, strict=True)))]
