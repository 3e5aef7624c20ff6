"""Runs a model on one sample, to see its layers and count its work."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch.utils.flop_counter import FlopCounterMode

from kdkit.interfaces.networks import Network
from kdkit.interfaces.values import Batch, Output, OutputShape
from kdkit.maths.layers import Survey, survey


def look_inside(network: Network, sample: Batch, run: Callable[[], Output] | None = None) -> Survey:
    with network.explaining_failure(sample):
        return survey(network.bare(), sample.inputs, lambda: (run() if run else network.forward(sample)).logits)


def measure(network: Network, sample: Batch, run: Callable[[], Output]) -> tuple[Output, OutputShape, dict[str, int]]:
    """What `run` gives for one sample, with the parameters and the FLOPs of its products and convolutions."""
    layers = look_inside(network.eval(), sample, run).layers
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        output = run()
    size = {"parameters": network.parameter_count(), "flops": counter.get_total_flops() // network.least_batch}
    return output, replace(output.shape, layers=layers), size
