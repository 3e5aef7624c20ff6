"""Recovers logits from a model that gives probabilities."""

from collections.abc import Callable
from typing import Any, Literal

from torch import Tensor
from torch.overrides import TorchFunctionMode

type OutputKind = Literal["logits", "softmax", "sigmoid"]
"""What a model gives: logits, probabilities that add up over the classes, or one probability for each label."""

LEAST_PROBABILITY = 1e-12
SUM_TOLERANCE = 0.02  # for half precision, and for values that were rounded


def adds_up(outputs: Tensor) -> bool:
    """Whether every row is a distribution, in fractions or in percent."""
    sums = outputs.float().sum(1)
    fits = any(((sums / total - 1).abs() <= SUM_TOLERANCE).all() for total in (1, 100))
    return bool(fits and outputs.shape[1] > 1 and outputs.min() >= 0)


def as_logits(outputs: Tensor, kind: OutputKind) -> Tensor:
    if kind == "logits":
        return outputs
    logs = outputs.float().clamp_min(LEAST_PROBABILITY).log()
    return logs if kind == "softmax" else logs - (1 - outputs.float()).clamp_min(LEAST_PROBABILITY).log()


class LastActivation(TorchFunctionMode):
    """Keeps the input of the last softmax or sigmoid in its block, which rounding may have erased from the output."""

    given: Tensor | None = None

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "").partition(".")[0].strip("_") in ("softmax", "sigmoid", "expit") and args:
            self.given = args[0].clone()  # the activation may work in place
        return function(*args, **(kwargs or {}))

    def logits_of(self, outputs: Tensor) -> Tensor:
        """`outputs` as they are, if the last activation cannot be the one that made them."""
        if self.given is None or self.given.numel() != outputs.numel():
            return outputs
        return self.given.reshape(outputs.shape)
