"""A program from `torch.export` as an ordinary module."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export import ExportedProgram

import kdkit

MOST_ROWS = 2**16  # for a program whose batch size has no upper limit


def is_program(model: Any) -> bool:
    """Whether it is an `ExportedProgram`, or what its `module()` gives."""
    return isinstance(model, ExportedProgram | fx.GraphModule) and hasattr(model, "range_constraints")


class Program(nn.Module):
    """An export fixes a model's mode, device, precision and often its batch size. This hides that from the caller."""

    def __init__(self, program: Any) -> None:
        super().__init__()
        self.body = body = copy.deepcopy(program.module() if isinstance(program, ExportedProgram) else program)
        if nodes := [node.name for node in body.graph.nodes if _is_in_training_mode(node)]:
            raise kdkit.KdkitError(
                f"the program was exported in training mode ({kdkit.first_few(nodes, 3)}); export `model.eval()`"
            )
        self.signature = inspect.signature(body.forward)
        self._positional = _positional_inputs(program)
        self.least_rows, self._most_rows = _batch_range(program.range_constraints, body.graph)
        self._device: torch.device | None = None

    def train(self, mode: bool = True) -> Program:
        self.training = mode  # the body's own `train` raises
        return self

    def forward(self, *inputs: Any, **named: Any) -> Any:
        """The body takes each input only as it was passed during the export: by position, or by name."""
        given = list(self.signature.bind(*inputs, **named).arguments.items())
        return self.body(*(value for _, value in given[: self._positional]), **dict(given[self._positional :]))

    def in_batches(self, predict: Callable[[Any], Tensor], inputs: Any) -> Tensor:
        """`predict` on batches of a size that the program takes. A short one is filled up with its last sample."""
        first = next(iter(inputs.values())) if isinstance(inputs, dict) else inputs
        self._move_graph_to(first.device)
        size, parts = len(first), []
        for start in range(0, size, self._most_rows):
            count = max(self.least_rows, min(self._most_rows, size - start))
            rows = torch.arange(start, start + count, device=first.device).clamp_max(size - 1)
            batch = {name: x[rows] for name, x in inputs.items()} if isinstance(inputs, dict) else inputs[rows]
            with torch.autocast(first.device.type, enabled=False):  # the graph asserts its tensors' types
                parts.append(predict(batch))
        return torch.cat(parts)[:size]

    def _move_graph_to(self, device: torch.device) -> None:
        if device != self._device:
            self._device = device
            for node in self.body.graph.nodes:
                if node.kwargs.get("device"):
                    node.update_kwarg("device", device)
            self.body.recompile()


def _is_in_training_mode(node: fx.Node) -> bool:
    if node.op != "call_function" or not any(word in str(node.target) for word in ("dropout", "batch_norm")):
        return False
    arguments = node.normalized_arguments(nn.Module(), normalize_to_only_use_kwargs=True)
    given = arguments.kwargs if arguments else {}
    return bool((given.get("train") and given.get("p")) or (given.get("training") and given.get("running_mean")))


def _positional_inputs(program: Any) -> int:
    # What `module()` gives has no public record of how it was called.
    spec = program.call_spec.in_spec if isinstance(program, ExportedProgram) else program._in_spec
    return int(spec.child(0).num_children)


def _batch_range(limits: Any, graph: fx.Graph) -> tuple[int, int]:
    examples = (node.meta.get("val") for node in graph.find_nodes(op="placeholder"))
    rows = next(example for example in examples if torch.is_tensor(example)).shape[0]
    if isinstance(rows, int):
        return rows, rows
    limit = next(limit for symbol, limit in limits.items() if str(symbol) == str(rows))
    return max(1, int(limit.lower)), int(min(limit.upper, MOST_ROWS))
