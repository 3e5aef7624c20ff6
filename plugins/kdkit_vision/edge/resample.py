"""Antialiased linear resampling, for NumPy arrays and torch tensors alike."""

from typing import Any


def tent_weights(centres: Any, pixels: Any, reach: Any) -> Any:
    """[..., outputs, pixels]: how much each source pixel adds to each output. All three are in source pixels."""
    weights = (1 - abs(pixels - centres) / reach).clip(0, 1)
    return weights / weights.sum(-1)[..., None]
