"""Whether a difference between models is beyond noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit


@dataclass(frozen=True)
class Difference:
    mean: float
    interval: tuple[float, float] | None
    """95%. None where there is neither a second seed nor a score for each sample."""
    p_value: float | None = None
    """The chance of so large a gain if there were no effect."""

    def as_json(self) -> dict[str, Any]:
        return {"mean": self.mean, "interval": self.interval and list(self.interval)}

    @property
    def is_gain(self) -> bool:
        """One-sided, since three seeds would otherwise miss over a third of real gains."""
        return self.p_value is not None and self.p_value < 0.05

    @property
    def is_loss(self) -> bool:
        return self.interval is not None and self.interval[1] < 0


def paired_difference(differences: np.ndarray | Sequence[Sequence[float]]) -> Difference:
    """From [seeds, samples] of one model's score minus another's, on the same samples and seeds.

    Seeds and samples are crossed random effects: the variance of the mean is the seeds' plus the samples' less what
    both count twice, with Satterthwaite's degrees of freedom. A bootstrap would be far too narrow with three seeds.
    """
    table = np.asarray(differences, np.float64)
    mean, (seeds, samples) = float(table.mean()), table.shape
    parts = [
        (table.mean(axis).var(ddof=1) / count, count - 1) for axis, count in ((1, seeds), (0, samples)) if count > 1
    ]
    if not parts:
        return Difference(mean, None)
    variance = sum(part for part, _ in parts)
    if len(parts) == 2:
        residuals = table - table.mean(0) - table.mean(1, keepdims=True) + mean
        twice = (residuals**2).sum() / ((seeds - 1) * (samples - 1)) / table.size
        variance = max(variance - twice, *(part for part, _ in parts))
    spread = sum(part**2 / degrees for part, degrees in parts)
    freedom = max(1.0, variance**2 / spread) if spread else table.size - 1
    if samples > 1 and np.isin(table, (-1, 0, 1)).all():
        # Right or wrong. Half a win and half a loss more (Agresti and Min), or four wins would pass for a gain.
        variance += 1 / (samples * table.size)
    reach = float(stdtrit(freedom, 0.975) * np.sqrt(variance))
    p_value = float(stdtr(freedom, -mean / np.sqrt(variance))) if variance else float(mean <= 0)
    return Difference(mean, (mean - reach, mean + reach), p_value)
