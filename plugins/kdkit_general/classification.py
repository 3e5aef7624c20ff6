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
        logits, right = [np.zeros((0, len(self.data.classes)))], []
        for batch in exam.calibration_batches():
            logits.append(exam.forward(batch).logits.numpy())
            right += (logits[-1].argmax(1) == batch.target.numpy()).tolist()
        calibrated = copy.copy(self)
        calibrated.threshold = kdkit.rejection_threshold(np.concatenate(logits), np.array(right, bool))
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

    def guessing_score(self, targets: np.ndarray) -> float:
        """That of always naming the commonest class, plus two standard errors of luck."""
        chance = np.bincount(targets).max() / len(targets)
        return min(0.99, chance + 2 * math.sqrt(chance * (1 - chance) / len(targets)))
