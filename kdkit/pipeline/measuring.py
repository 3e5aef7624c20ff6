"""Runs a model on one sample, to see its layers and count its work."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch.utils.flop_counter import FlopCounterMode

from kdkit.errors import KdkitError
from kdkit.interfaces.networks import Network
from kdkit.interfaces.values import Batch, Output, OutputShape
from kdkit.maths.layers import Survey, survey


def look_inside(network: Network, sample: Batch, run: Callable[[], Output] | None = None) -> Survey:
    try:
        return survey(network.bare(), sample.inputs, lambda: (run() if run else network.forward(sample)).logits)
    except (RuntimeError, TypeError, ValueError, AssertionError, AttributeError, IndexError, KeyError) as error:
        inputs = sample.inputs if isinstance(sample.inputs, dict) else {"its input": sample.inputs}
        given = ", ".join(f"{name} as {tensor.dtype} {list(tensor.shape)}" for name, tensor in inputs.items())
        raise KdkitError(f"it fails on one sample, given {given}: {type(error).__name__}: {error}") from error


def measure(network: Network, sample: Batch, run: Callable[[], Output]) -> tuple[Output, OutputShape, dict[str, int]]:
    """What `run` gives for one sample, with the parameters and the FLOPs of its products and convolutions."""
    layers = look_inside(network.eval(), sample, run).layers
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        output = run()
    size = {"parameters": network.parameter_count(), "flops": counter.get_total_flops() // network.least_batch}
    return output, replace(output.shape, layers=layers), size
