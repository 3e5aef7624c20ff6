"""Finds out from a model's values, once it has its weights, whether it gives logits or probabilities."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from kdkit.errors import KdkitError
from kdkit.interfaces.networks import Architecture, Network
from kdkit.interfaces.values import Batch
from kdkit.maths.probabilities import SUM_TOLERANCE, OutputKind, are_distributions

SAMPLES_PROBED = 64
# A linear layer's outputs may all lie from 0 to 1 by chance. They do not also come this near to both ends.
NEAR_AN_END = 0.2


@torch.no_grad()
def settle_output_kind(network: Network, samples: Callable[[int], Batch], is_trained: bool) -> None:
    """`samples(count)` gives up to that many. One is enough for most models, which give a negative logit."""
    if network.data.task_kind not in ("classes", "labels") or getattr(network, "kind", "frozen") != "frozen":
        return
    if network.output_kind != "logits":
        return
    was_training, is_multilabel = network.training, network.data.task_kind == "labels"
    first = _outputs(network.eval(), samples(1))
    if first is not None and first.dim() == 2 and (first.min() >= 0 or (is_multilabel and first.max() <= 0)):
        outputs = _outputs(network, batch := samples(SAMPLES_PROBED)).float()
        if not (isinstance(network, Architecture) and _ends_in_activation(network, batch, outputs)):
            network.output_kind = _kind_of(outputs, network, is_trained)
    network.train(was_training)


def _kind_of(outputs: Tensor, network: Network, is_trained: bool) -> OutputKind:
    are_classes, are_fractions = network.data.task_kind == "classes", bool(0 <= outputs.min() <= outputs.max() <= 1)
    varies = bool((outputs != outputs[0]).any())
    # An ensemble may add its members' probabilities up, and leave out the division. Some are then near 0.
    total, mean = float(outputs.sum(1).median()), outputs.mean()
    totals = (1, 100, total) if varies and are_classes and outputs.min() < NEAR_AN_END * mean else (1, 100)
    if len(outputs) > 1 and are_distributions(outputs, totals).all():
        return "sigmoid" if are_fractions and not are_classes else "softmax"
    ends_in_a_head = type(network.bare()) is nn.Linear or (network.head_layer and network.ending == "head")
    spans = outputs.min() < NEAR_AN_END and outputs.max() > 1 - NEAR_AN_END
    if is_trained and not (are_classes or are_fractions or ends_in_a_head) and outputs.min() >= 0:
        raise KdkitError(
            f"its outputs run from {outputs.min():.3g} to {outputs.max():.3g}, so as logits they would give every "
            "label to every sample. Have it give logits, or probabilities from 0 to 1"
        )
    if not (is_trained and are_fractions and (spans or not ends_in_a_head)):
        return "logits"
    return "softmax" if are_classes and outputs.sum(1).max() <= 1 + SUM_TOLERANCE else "sigmoid"  # some of its classes


def _outputs(network: Network, batch: Batch) -> Tensor:
    with network.explaining_failure(batch):
        return network.forward(batch.copy()).logits


def _ends_in_activation(network: Architecture, batch: Batch, outputs: Tensor) -> bool:
    """If so, the network gives what goes into that activation from here on."""
    ending, network.ending = network.ending, "squashed"
    logits = _outputs(network, batch).float()
    other = logits.softmax(1) if network.data.task_kind == "classes" else nn.functional.logsigmoid(logits)
    # A constant factor may follow, as for percent.
    scaled = (candidate * (outputs.sum() / candidate.sum()) for candidate in (logits.sigmoid(), other))
    if torch.equal(logits, outputs) or not any(torch.allclose(x, outputs, rtol=1e-4, atol=1e-6) for x in scaled):
        network.ending = ending
    return network.ending == "squashed"
