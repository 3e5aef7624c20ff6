"""Keeps each hand in one slot. With no body to go by, estimators let a hand change sides from frame to frame."""

import numpy as np

# In bone lengths: a lone hand that reappears in the other slot within this distance is the same hand.
SAME_HAND_WITHIN = 4.0


def swapped_frames(roots: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Which frames have their hands the wrong way round, given roots [frames, 2, coordinates] and seen [frames, 2]."""
    frames = np.flatnonzero(seen[:, 0] | seen[:, 1])
    swapped = np.zeros(len(roots), bool)
    if len(frames) < 2:
        return swapped
    roots, seen = roots[frames], seen[frames]
    gaps = roots[1:, :, None] - roots[:-1, None, :]  # [steps, slot now, slot before, coordinates]
    distances = np.sqrt(np.einsum("snbc,snbc->snb", gaps, gaps))
    costs = np.where(seen[1:, :, None] & seen[:-1, None, :], distances, SAME_HAND_WITHIN).reshape(-1, 4)
    crossed = costs[:, 1] + costs[:, 2] < costs[:, 0] + costs[:, 3]
    wrong = np.logical_xor.accumulate(crossed)
    # Only changes can be seen, so most frames are taken to be right.
    swapped[frames[1:]] = wrong
    if 2 * np.count_nonzero(wrong) > len(frames):
        swapped[frames] = ~swapped[frames]
    return swapped
