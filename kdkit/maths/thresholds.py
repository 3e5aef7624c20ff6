"""Chooses the confidence below which a classifier's answer is refused."""

import numpy as np

UNKNOWN_FOR_EACH_KNOWN = 0.25


def rejection_threshold(logits: np.ndarray, right: np.ndarray) -> float:
    """From held-out answers, [samples, classes], and whether each was right. 0 if there are none to go by.

    It is the lowest that makes the fewest mistakes: right answers refused, and wrong or unknown ones let through.
    Held-out data has no unknown classes, so right answers stand in for them, with their own class struck out.
    """
    levels, ordered = np.linspace(0, 1, 101), np.sort(logits, axis=1)

    def refused(ascending: np.ndarray) -> np.ndarray:
        confidences = 1 / np.exp(ascending - ascending[:, -1:]).sum(1)
        return np.searchsorted(np.sort(confidences), levels)

    gain = refused(ordered[~right]) - refused(ordered[right])
    if logits.shape[1] > 2:  # of two, the one that is left would always be certain
        gain = gain + UNKNOWN_FOR_EACH_KNOWN * refused(ordered[right, :-1])
    return round(float(levels[gain.argmax()]), 2)
