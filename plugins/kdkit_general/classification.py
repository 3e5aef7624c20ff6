"""One class for each sample."""

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

import kdkit
from kdkit_general.edge import classes
from kdkit_general.outputs import require_one_output_each


class Classification(kdkit.Task):
    """Cross-entropy, scored by top-1 and top-5 accuracy."""

    name = "classification"
    kind = "classes"
    metric = "top1"
    threshold: float | None = None

    class Options(kdkit.Options):
        label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
        """The share of each target that is spread over all classes."""

    def check(self, targets: np.ndarray, logits: tuple[int, ...]) -> None:
        if targets.ndim != 1 or targets.dtype.kind not in "iu" or len(self.data.classes) < 2:
            raise kdkit.KdkitError("classification needs data with two classes or more, and one of them a sample")
        require_one_output_each(self, logits)

    def loss(self, logits: Tensor, batch: kdkit.Batch) -> Tensor:
        entropy = partial(F.cross_entropy, logits, reduction="none", label_smoothing=self.options.label_smoothing)
        return batch.labelled_mean(batch.over_labels(entropy))

    def edge(self) -> kdkit.Edge:
        return kdkit.Edge(classes, {"classes": self.data.classes, "threshold": self.threshold})

    def deployment(self, student: kdkit.Student, exam: kdkit.Exam) -> tuple[nn.Module, kdkit.Task]:
        """With the confidence below which an answer is better called unknown, as a stream does."""
        batches = ((exam.forward(batch).logits.numpy(), batch.target.numpy()) for batch in exam.calibration_batches())
        calibrated = copy.copy(self)
        calibrated.threshold = kdkit.rejection_threshold((logits, logits.argmax(1) == true) for logits, true in batches)
        return student.deployed(), calibrated

    def metrics(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, float]:
        hits = np.array([[entry["index"] for entry in p["top"]] for p in predictions]) == targets[:, None]
        return {"top1": float(hits[:, 0].mean()), "top5": float(hits.any(1).mean())}

    def answers(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, np.ndarray]:
        said, confidence = (
            np.array([prediction[key] for prediction in predictions]) for key in ("index", "confidence")
        )
        return {"score": (said == targets).astype(float), "class": said, "confidence": confidence}

    def agreement(self, reference: np.ndarray, deployed: np.ndarray) -> float:
        return float((reference.argmax(-1) == deployed.argmax(-1)).mean())

    def is_guessing(self, scores: dict[str, float], answers: dict[str, np.ndarray], targets: np.ndarray) -> bool:
        """By balanced accuracy, against giving the same answers to samples at random, plus two standard errors."""
        sizes, hits, said = (
            np.bincount(values, weights, len(self.data.classes))
            for values, weights in ((targets, None), (targets, answers["score"]), (answers["class"], None))
        )
        chance, hits, sizes = said[sizes > 0] / len(targets), hits[sizes > 0], sizes[sizes > 0]
        return bool((hits / sizes - chance).sum() <= 2 * math.sqrt((chance * (1 - chance) / sizes).sum()))
