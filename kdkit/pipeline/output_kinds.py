"""Finds out from a model's values, once it has its weights, whether it gives logits or probabilities."""

from collections.abc import Callable

import torch
from torch import Tensor

from kdkit.interfaces.networks import Architecture, Network
from kdkit.interfaces.values import Batch
from kdkit.maths.probabilities import adds_up

SAMPLES_PROBED = 64
# Logits may all lie from 0 to 1 by chance. They do not also come this near to both ends, and never pass one.
NEAR_AN_END = 0.2


@torch.no_grad()
def settle_output_kind(network: Network, samples: Callable[[int], Batch], is_trained: bool) -> None:
    """`samples(count)` gives up to that many. One is enough for most models, which give a negative logit."""
    if network.data.task_kind not in ("classes", "labels") or getattr(network, "kind", "frozen") != "frozen":
        return
    if network.output_kind != "logits":
        return
    was_training = network.training
    first = _outputs(network.eval(), samples(1))
    if first is not None and first.dim() == 2 and first.min() >= 0 and (first.max() <= 1 or adds_up(first)):
        batch = samples(SAMPLES_PROBED)
        outputs, are_classes = _outputs(network, batch).float(), network.data.task_kind == "classes"
        if not (isinstance(network, Architecture) and _ends_in_activation(network, batch, outputs)):
            if adds_up(outputs) and len(batch) > 1:
                network.output_kind = "softmax" if are_classes or outputs.max() > 1 else "sigmoid"
            elif is_trained and 0 <= outputs.min() < NEAR_AN_END and 1 - NEAR_AN_END < outputs.max() <= 1:
                network.output_kind = "sigmoid"
    network.train(was_training)


def _outputs(network: Network, batch: Batch) -> Tensor:
    with network.explaining_failure(batch):
        return network.forward(batch.copy()).logits


def _ends_in_activation(network: Architecture, batch: Batch, outputs: Tensor) -> bool:
    """If so, the network gives what goes into that activation from here on."""
    ending, network.ending = network.ending, "squashed"
    logits = _outputs(network, batch).float()
    candidates = [logits.sigmoid(), *([logits.softmax(1)] if network.data.task_kind == "classes" else [])]
    if torch.equal(logits, outputs) or not any(torch.allclose(c, outputs, rtol=1e-4, atol=1e-6) for c in candidates):
        network.ending = ending
    return network.ending == "squashed"
