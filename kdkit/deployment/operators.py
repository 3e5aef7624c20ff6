"""PyTorch functions that are translated to ONNX here, because the exporter's own translation falls short.

It fixes the length of a recurrent layer's or a 1-D max pool's input, and it spells global pooling, GELU and `amax` in
ways that ONNX Runtime does not fuse or that pnnx does not convert.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

# Where each of ONNX's gates is among PyTorch's.
_GATE_ORDER = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2), "RNN": (0,)}


class OnnxOperators(TorchFunctionMode):
    """Only for use during an export. A translation gives None for a call that it leaves to the exporter."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        try:
            result = _TRANSLATIONS[func](*args, **kwargs or {}) if func in _TRANSLATIONS else None
        except TypeError:  # another spelling of the arguments, such as NumPy's `axis`
            result = None
        return func(*args, **kwargs or {}) if result is None else result


def _global_pool(operator: str, axes: int, x: Tensor, output_size: Any, return_indices: bool = False) -> Tensor | None:
    sizes = output_size if isinstance(output_size, Sequence) else [output_size]
    if return_indices or x.dim() != 2 + axes or any(size != 1 for size in sizes):
        return None
    return torch.onnx.ops.symbolic(operator, [x], dtype=x.dtype, shape=[*x.shape[:2], *[1] * axes])


def _average_pool3d(x: Tensor, output_size: Any) -> Tensor | None:
    sizes = output_size if isinstance(output_size, Sequence) else [output_size] * 3
    axes = [axis for axis, size in enumerate(sizes, -3) if size == 1]
    return x.mean(axes, keepdim=True) if axes and set(sizes) <= {1, None} else None


def _attention(query: Tensor, key: Tensor, value: Tensor, *arguments: Any, **named: Any) -> Tensor | None:
    """The exporter takes it only with an axis of heads."""
    if query.dim() != 3:
        return None
    return F.scaled_dot_product_attention(query[None], key[None], value[None], *arguments, **named)[0]


def _chunk(x: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...] | None:
    if isinstance(length := x.shape[dim], int):
        return None
    size, before = (length + chunks - 1) // chunks, [slice(None)] * (dim % x.dim())
    return tuple(x[*before, number * size : (number + 1) * size] for number in range(chunks))


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "none":
        return x * (torch.erf(x / math.sqrt(2)) + 1) * 0.5
    return x * (torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)) + 1) * 0.5


def _cube(x: Any, exponent: Any) -> Tensor | None:
    """ncnn's power of a negative number is wrong."""
    return x * x * x if isinstance(exponent, int | float) and exponent == 3 else None


def _axis_by_axis(reduce: Callable[..., Tensor], x: Tensor, dim: Any = (), keepdim: bool = False) -> Tensor | None:
    if not isinstance(dim, Sequence) or len(dim) < 2:
        return None
    for axis in sorted((axis % x.dim() for axis in dim), reverse=True):
        x = reduce(x, axis, keepdim)
    return x


def _max_pool1d(
    x: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, **flags: bool
) -> Tensor | None:
    if flags.get("return_indices") or isinstance(x.shape[-1], int):
        return None

    def pair(first: int, value: Any) -> Any:
        return first, value[0] if isinstance(value, Sequence) else value

    window = pair(1, kernel_size), pair(1, stride or kernel_size), pair(0, padding), pair(1, dilation)
    return F.max_pool2d(x.unsqueeze(-2), *window, **flags).squeeze(-2)


def _recurrent(operator: str, activation: str | None, x: Tensor, *arguments: Any) -> tuple[Tensor, ...] | None:
    """The output sequence and the final states, as `torch.lstm`, `torch.gru` and `torch.rnn_tanh` give them."""
    if not isinstance(arguments[2], bool):  # a packed sequence
        return None
    initial, weights, has_biases, layers, _, _, bidirectional, batch_first = arguments
    initial = list(initial) if operator == "LSTM" else [initial]
    directions, hidden, each = 1 + bidirectional, initial[0].shape[-1], 4 if has_biases else 2
    if len(weights) != layers * directions * each:  # an LSTM with projections, which ONNX lacks
        return None
    attributes: dict[str, Any] = {"hidden_size": hidden, "direction": "bidirectional" if bidirectional else "forward"}
    attributes |= {"linear_before_reset": 1} if operator == "GRU" else {}
    attributes |= {"activations": [activation] * directions} if activation else {}
    weights = [torch.cat([w[gate * hidden : (gate + 1) * hidden] for gate in _GATE_ORDER[operator]]) for w in weights]
    x, finals = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        own = weights[layer * directions * each : (layer + 1) * directions * each]
        on_input, on_state, *biases = (torch.stack(own[part::each]) for part in range(each))
        states = [state[layer * directions : (layer + 1) * directions] for state in initial]
        steps, *states = torch.onnx.ops.symbolic_multi_out(
            operator,
            [x, on_input, on_state, torch.cat(biases, 1) if biases else None, None, *states],
            attributes,
            dtypes=[x.dtype] * (1 + len(states)),
            shapes=[[x.shape[0], directions, x.shape[1], hidden], *(state.shape for state in states)],
        )
        x = steps.transpose(1, 2).reshape(*x.shape[:2], 2 * hidden) if bidirectional else steps.squeeze(1)
        finals.append(states)
    return x.transpose(0, 1) if batch_first else x, *map(torch.cat, zip(*finals, strict=True))


_TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    F.adaptive_avg_pool1d: partial(_global_pool, "GlobalAveragePool", 1),
    F.adaptive_avg_pool2d: partial(_global_pool, "GlobalAveragePool", 2),
    F.adaptive_max_pool1d: partial(_global_pool, "GlobalMaxPool", 1),
    F.adaptive_max_pool2d: partial(_global_pool, "GlobalMaxPool", 2),
    F.adaptive_avg_pool3d: _average_pool3d,
    **dict.fromkeys([torch.chunk, Tensor.chunk], _chunk),
    F.gelu: _gelu,
    F.scaled_dot_product_attention: _attention,
    **dict.fromkeys([torch.pow, Tensor.pow, Tensor.__pow__], _cube),
    **{reduce: partial(_axis_by_axis, reduce) for reduce in (torch.amax, torch.amin, Tensor.amax, Tensor.amin)},
    F.max_pool1d: _max_pool1d,
    torch.lstm: partial(_recurrent, "LSTM", None),
    torch.gru: partial(_recurrent, "GRU", None),
    torch.rnn_tanh: partial(_recurrent, "RNN", "Tanh"),
    torch.rnn_relu: partial(_recurrent, "RNN", "Relu"),
}
