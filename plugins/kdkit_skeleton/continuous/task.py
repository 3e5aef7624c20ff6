"""The `ctc` task."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import kdkit
from kdkit_skeleton.continuous import SEQUENCES, edge


class CTC(kdkit.Task):
    """Connectionist temporal classification of gloss sequences, scored by word error rate."""

    name = "ctc"
    kind = SEQUENCES
    metric = "word_accuracy"
    numbers_classes = True
    default_head = "temporal"
    threshold: float | None = None

    def check(self, targets: np.ndarray, logits: tuple[int, ...]) -> None:
        timing = self.data.display
        if "frames_a_gloss" not in timing:
            raise kdkit.KdkitError("the task `ctc` needs gloss sequences: set data.use=sentences")
        if len(logits) != 2 or logits[0] != len(self.data.classes):
            raise kdkit.KdkitError(
                f"CTC needs logits of [{len(self.data.classes)} classes, steps], and the student gives {list(logits)}"
            )
        if (stride := timing["frames"] / logits[1]) > timing["frames_a_gloss"]:
            enough = math.ceil(timing["rate"] * stride / timing["frames_a_gloss"])
            raise kdkit.KdkitError(
                f"{timing['quickest']} has more glosses than the student has steps for it. Raise data.rate to "
                f"{enough} or more, or correct data.fps"
            )

    def loss(self, logits: Tensor, batch: kdkit.Batch) -> Tensor:
        steps, lengths = [logits.shape[2]] * len(logits), (batch.target > 0).sum(1)
        scores = logits.permute(2, 0, 1).log_softmax(2)
        # A view that is sped up may leave the quickest sentences too few steps; it then teaches nothing.
        losses = F.ctc_loss(scores, batch.target, torch.tensor(steps), lengths, reduction="none", zero_infinity=True)
        return batch.labelled_mean(losses)

    def divergence(self, student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        """The mean over steps, among the glosses alone.

        Each CTC model has its own moment for leaving the blank, so a student that follows several says nothing.
        """
        return kdkit.soft_kl(student[..., 1:, :].mT, teacher[..., 1:, :].mT, temperature).mean(-1)

    def edge(self) -> kdkit.Edge:
        return kdkit.Edge(edge, {"classes": self.data.classes, "threshold": self.threshold})

    def metrics(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, float]:
        errors = _errors(predictions, targets)
        rate = errors.sum() / (targets > 0).sum()
        return {"word_accuracy": 1 - rate, "wer": rate, "sentence_accuracy": float((errors == 0).mean())}

    def answers(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, np.ndarray]:
        return {"score": 1 - _errors(predictions, targets) / (targets > 0).sum(1).mean()}

    def agreement(self, reference: np.ndarray, deployed: np.ndarray) -> float:
        pairs = zip(reference, deployed, strict=True)
        return float(np.mean([self.decode(one)["text"] == self.decode(other)["text"] for one, other in pairs]))

    def guessing_score(self, targets: np.ndarray) -> float:
        """Saying nothing scores 0."""
        return 0.0

    def deployment(self, student: kdkit.Student, exam: kdkit.Exam) -> tuple[nn.Module, kdkit.Task]:
        """With the confidence below which a stream says `unknown`, from each gloss that it finds in validation data."""

        def found_glosses() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for batch in exam.calibration_batches():
                for outputs, target in zip(exam.forward(batch).logits.numpy(), batch.target.tolist(), strict=True):
                    glosses = self.decode(outputs)["glosses"]
                    right = np.array([gloss["index"] in target for gloss in glosses], bool)
                    yield outputs[1:, [gloss["step"] for gloss in glosses]].T, right

        calibrated = copy.copy(self)
        calibrated.threshold = kdkit.rejection_threshold(found_glosses())
        return student.deployed(), calibrated


def word_errors(said: Sequence[Any], meant: Sequence[Any]) -> int:
    """The fewest substitutions, insertions and deletions that turn one into the other."""
    row = list(range(len(meant) + 1))
    for count, word in enumerate(said, 1):
        above, row = row, [count]
        for column, wanted in enumerate(meant):
            row.append(min(above[column] + (word != wanted), above[column + 1] + 1, row[column] + 1))
    return row[-1]


def _errors(predictions: Sequence[Any], targets: np.ndarray) -> np.ndarray:
    pairs = zip(predictions, targets, strict=True)
    return np.array([word_errors([g["index"] for g in said["glosses"]], meant[meant > 0]) for said, meant in pairs])
