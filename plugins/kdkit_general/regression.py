"""One or more quantities for each sample."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from torch import Tensor
from torch.nn import functional as F

import kdkit
from kdkit_general.edge import quantities
from kdkit_general.outputs import require_one_output_each

_LOSSES: dict[str, Any] = {"mse": F.mse_loss, "l1": F.l1_loss, "huber": F.smooth_l1_loss}


class Regression(kdkit.Task):
    """Quantities in their own units, scored by R², mean absolute error and root mean squared error."""

    name = "regression"
    kind = "quantities"
    metric = "r2"

    class Options(kdkit.Options):
        loss: Literal["mse", "l1", "huber"] = "mse"
        """Against the targets and against the teachers alike. A temperature has no effect."""

    def check(self, targets: np.ndarray, logits: tuple[int, ...]) -> None:
        if targets.ndim != 2:
            raise kdkit.KdkitError("regression needs numbers as targets, and this data has one class a sample")
        require_one_output_each(self, logits)

    def loss(self, logits: Tensor, batch: kdkit.Batch) -> Tensor:
        return batch.labelled_mean(batch.over_labels(lambda target: self.divergence(logits, target, 1.0)))

    def divergence(self, student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        error = student - teacher
        return _LOSSES[self.options.loss](error, error.new_zeros(error.shape), reduction="none").mean(-1)

    def edge(self) -> kdkit.Edge:
        return kdkit.Edge(quantities, {"names": self.data.classes})

    def metrics(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, float]:
        values = np.array([list(prediction.values()) for prediction in predictions])
        errors = values - targets
        return {"r2": _explained(targets, values), "mae": np.abs(errors).mean(), "rmse": np.sqrt((errors**2).mean())}

    def answers(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, np.ndarray]:
        errors, spread = np.array([list(prediction.values()) for prediction in predictions]) - targets, targets.var(0)
        return {"score": (1 - errors**2 / spread).mean(1)} if spread.all() else {}

    def agreement(self, reference: np.ndarray, deployed: np.ndarray) -> float:
        return max(0.0, _explained(reference, deployed))

    def guessing_score(self, targets: np.ndarray) -> float:
        return 0.0


def _explained(truth: np.ndarray, values: np.ndarray) -> float:
    """R², averaged over the quantities. One that never varies counts as 1 if it is matched, and otherwise as 0."""
    truth = truth.astype(np.float64)
    error, spread = ((values - truth) ** 2).mean(0), truth.var(0)
    constant = np.isclose(values, truth, rtol=1e-3, atol=1e-6).all(0)
    return float(np.where(spread > 0, 1 - error / np.maximum(spread, 1e-300), constant).mean())
