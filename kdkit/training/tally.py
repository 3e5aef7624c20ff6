"""Averages an epoch's loss terms and statistics, and finds the first term that is not finite."""

from collections import defaultdict

import torch
from torch import Tensor

# Reading a value makes a GPU wait, so steps are looked at in bunches.
STEPS_BETWEEN_LOOKS = 25


class NotFinite(Exception):
    """Its text names what went wrong first."""


class Tally:
    def __init__(self) -> None:
        self._pending: list[dict[str, Tensor]] = []
        self._values: dict[str, list[float]] = defaultdict(list)

    def add(self, logged: dict[str, Tensor]) -> None:
        self._pending.append(logged)
        if len(self._pending) >= STEPS_BETWEEN_LOOKS:
            self._look()

    def means(self) -> dict[str, float]:
        self._look()
        return {name: sum(values) / len(values) for name, values in self._values.items()}

    def _look(self) -> None:
        pending, self._pending = self._pending, []
        for logged in pending:
            values = torch.stack([value.float() for value in logged.values()]).cpu()
            faulty = [name for name, finite in zip(logged, values.isfinite().tolist(), strict=True) if not finite]
            if "loss" in faulty:
                terms = ", ".join(name for name in faulty if name.startswith("loss.")) or "the total loss"
                teachers = ", ".join(sorted({name.rpartition("/")[2] for name in faulty if "/" in name}))
                raise NotFinite(terms + (f", against {teachers}" if teachers else ""))
            for name, value in zip(logged, values.tolist(), strict=True):
                if name not in faulty:  # a statistic may be undefined on one batch
                    self._values[name].append(value)
