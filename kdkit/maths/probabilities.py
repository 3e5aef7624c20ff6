"""Recovers logits from a model that gives probabilities."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from torch import Tensor
from torch.overrides import TorchFunctionMode

type OutputKind = Literal["logits", "softmax", "sigmoid"]
"""What a model gives: logits, probabilities that add up over the classes, or one probability for each label."""

LEAST_PROBABILITY = 1e-12
SUM_TOLERANCE = 0.02  # for half precision, and for values that were rounded


def are_distributions(outputs: Tensor, totals: Sequence[float] = (1, 100)) -> Tensor:
    """For each row: whether it adds up to whichever of the `totals` most rows do."""
    sums, positive = outputs.double().sum(1), (outputs >= 0).all(1) & (outputs.shape[1] > 1)
    return max((positive & ((sums / total - 1).abs() <= SUM_TOLERANCE) for total in totals), key=lambda x: int(x.sum()))


def as_logits(outputs: Tensor, kind: OutputKind) -> Tensor:
    if kind == "logits":
        return outputs
    logs = outputs.float().clamp_min(LEAST_PROBABILITY).log()
    return logs if kind == "softmax" else logs - (1 - outputs.float()).clamp_min(LEAST_PROBABILITY).log()


class LastActivation(TorchFunctionMode):
    """Keeps the input of the last softmax or sigmoid in its block, which rounding may have erased from the output."""

    given: Tensor | None = None

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (
            getattr(function, "__name__", "").partition(".")[0].strip("_")
            in ("softmax", "sigmoid", "expit", "log_sigmoid")
            and args
        ):
            self.given = args[0].clone()  # the activation may work in place
        return function(*args, **(kwargs or {}))

    def logits_of(self, outputs: Tensor) -> Tensor:
        """`outputs` as they are, if the last activation cannot be the one that made them."""
        if self.given is None or self.given.numel() != outputs.numel():
            return outputs
        return self.given.reshape(outputs.shape)
