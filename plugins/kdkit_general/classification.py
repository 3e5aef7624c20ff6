"""One class for each sample."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

import kdkit
from kdkit_general.edge import classes


class Classification(kdkit.Task):
    """Cross-entropy, scored by top-1 and top-5 accuracy."""

    name = "classification"
    kind = "classes"
    metric = "top1"

    class Options(kdkit.Options):
        label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
        """The share of each target that is spread over all classes."""

    def loss(self, logits: Tensor, batch: kdkit.Batch) -> Tensor:
        target = batch.target * batch.labelled  # a placeholder need not be a valid class
        losses = F.cross_entropy(logits, target, reduction="none", label_smoothing=self.options.label_smoothing)
        return (losses * batch.labelled).sum() / batch.labelled.sum().clamp_min(1)

    def edge(self) -> kdkit.Edge:
        return kdkit.Edge(classes, {"classes": self.data.classes})

    def metrics(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, float]:
        hits = np.array([[entry["index"] for entry in p["top"]] for p in predictions]) == targets[:, None]
        return {"top1": float(hits[:, 0].mean()), "top5": float(hits.any(1).mean())}

    def agreement(self, reference: np.ndarray, deployed: np.ndarray) -> float:
        return float((reference.argmax(-1) == deployed.argmax(-1)).mean())

    def guessing_score(self, targets: np.ndarray) -> float:
        """Chance, plus two standard errors of luck."""
        chance = 1 / len(self.data.classes)
        return min(0.99, chance + 2 * math.sqrt(chance * (1 - chance) / len(targets)))
