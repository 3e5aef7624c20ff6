"""Chooses the confidence below which a classifier's answer is refused."""

from collections.abc import Iterable

import numpy as np

UNKNOWN_FOR_EACH_KNOWN = 0.25
_LEVELS = np.linspace(0, 1, 101)


def rejection_threshold(batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """From batches of held-out logits, [samples, classes], and whether each answer was right. 0 if there are none.

    It is the lowest that makes the fewest mistakes: right answers refused, and wrong or unknown ones let through.
    Held-out data has no unknown classes, so right answers stand in for them, with their own class struck out.
    """
    gain = np.zeros(len(_LEVELS))
    for logits, right in batches:
        ordered = np.sort(logits.astype(np.float64), axis=1)
        gain += _refused(ordered[~right]) - _refused(ordered[right])
        if logits.shape[1] > 2:  # of two, the one that is left would always be certain
            gain += UNKNOWN_FOR_EACH_KNOWN * _refused(ordered[right, :-1])
    return round(float(_LEVELS[gain.argmax()]), 2)


def _refused(ascending: np.ndarray) -> np.ndarray:
    """How many of these answers each level refuses."""
    confidences = 1 / np.exp(ascending - ascending[:, -1:]).sum(1)
    return np.searchsorted(np.sort(confidences), _LEVELS)
