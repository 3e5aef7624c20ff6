"""Whether a difference between models is beyond noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit


@dataclass(frozen=True)
class Difference:
    mean: float
    interval: tuple[float, float] | None
    """95%. None where there is neither a second seed nor a score for each sample."""

    @property
    def is_beyond_noise(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


def paired_difference(differences: np.ndarray | Sequence[Sequence[float]]) -> Difference:
    """From [seeds, samples] of one model's score minus another's, on the same samples and seeds.

    Seeds and samples are crossed random effects: the variance of the mean is the seeds' plus the samples' less what
    both count twice, with Satterthwaite's degrees of freedom. Unlike a bootstrap, that stays honest with three seeds.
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
    if variance == 0:
        return Difference(mean, (mean, mean))
    freedom = max(1.0, variance**2 / sum(part**2 / degrees for part, degrees in parts))
    reach = float(stdtrit(freedom, 0.975) * np.sqrt(variance))
    return Difference(mean, (mean - reach, mean + reach))
