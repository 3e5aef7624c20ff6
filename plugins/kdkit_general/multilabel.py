"""Any number of labels for each sample."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

import kdkit
from kdkit_general.edge import labels
from kdkit_general.outputs import require_one_output_each


class Multilabel(kdkit.Task):
    """Binary cross-entropy for each label, scored by mean average precision and micro F1."""

    name = "multilabel"
    kind = "labels"
    metric = "map"
    scoring_options = ("threshold",)

    class Options(kdkit.Options):
        threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
        """The confidence from which a label applies."""

    def check(self, targets: np.ndarray, logits: tuple[int, ...]) -> None:
        if targets.ndim != 2:
            raise kdkit.KdkitError("multilabel needs a 0 or 1 for each label, and this data has one class a sample")
        require_one_output_each(self, logits)

    def loss(self, logits: Tensor, batch: kdkit.Batch) -> Tensor:
        losses = batch.over_labels(lambda target: F.binary_cross_entropy_with_logits(logits, target, reduction="none"))
        return batch.labelled_mean(losses.mean(1))

    def divergence(self, student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        """Each label is a choice between itself and nothing."""
        student, teacher = (torch.stack([logits, torch.zeros_like(logits)], -1) for logits in (student, teacher))
        return kdkit.soft_kl(student, teacher, temperature).mean(-1)

    def edge(self) -> kdkit.Edge:
        return kdkit.Edge(labels, {"classes": self.data.classes, "threshold": self.options.threshold})

    def metrics(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, float]:
        confidences, true = np.array([list(p["confidences"].values()) for p in predictions]), targets >= 0.5
        said = confidences >= self.options.threshold
        precisions = [_average_precision(c, t) for c, t in zip(confidences.T, true.T, strict=True) if t.any()]
        return {
            "map": float(np.mean(precisions or [0])),
            "f1": 2 * (said & true).sum() / max(1, said.sum() + true.sum()),
        }

    def agreement(self, reference: np.ndarray, deployed: np.ndarray) -> float:
        """Among the labels that either side gives; the many that neither gives would hide any difference."""
        edge = math.log(self.options.threshold / (1 - self.options.threshold))
        one, other = reference >= edge, deployed >= edge
        return float((one & other).sum() / either) if (either := (one | other).sum()) else 1.0

    def guessing_score(self, targets: np.ndarray) -> float:
        """A random ranking's precision is the label's frequency, give or take."""
        shares = (targets >= 0.5).mean(0)
        share = float(shares[shares > 0].mean()) if shares.any() else 0.0
        return min(0.99, share + 2 * math.sqrt(share * (1 - share) / len(targets)))


def _average_precision(confidences: np.ndarray, true: np.ndarray) -> float:
    """The mean, over the true samples, of the precision among all that are at least as confident."""
    positives = confidences[true]
    hits = len(positives) - np.searchsorted(np.sort(positives), positives)
    return float((hits / (len(confidences) - np.searchsorted(np.sort(confidences), positives))).mean())
