"""Random numbers that depend on (seed, sample, view) alone.

A stateful generator would tie a sample's view to its batch, its order and the device, and stored teacher outputs
would no longer match. Each number here is a hash of its coordinates instead.
"""

import math
import zlib

import numpy as np
import torch
from torch import Tensor

from kdkit.maths.transfer import to_device

_FRACTION_BITS = 23  # with the half step added, still exact in float32 and never 0 or 1


def _scramble(bits: Tensor) -> Tensor:
    """A 32-bit multiply-xorshift hash. The masks make torch's signed shifts logical."""
    bits = (bits ^ ((bits >> 16) & 0xFFFF)) * 0x21F0AAAD
    bits = (bits ^ ((bits >> 15) & 0x1FFFF)) * 0x735A2D97
    return bits ^ ((bits >> 15) & 0x1FFFF)


def _label(text: str) -> int:
    return zlib.crc32(text.encode()) >> 1


class Draws:
    """Seeded numbers for a batch: one independent stream for each sample, view and `purpose`."""

    def __init__(self, seed: int, rows: np.ndarray, views: np.ndarray | int, device: torch.device | str = "cpu"):
        self._coordinates = (seed, rows, views)
        samples = _scramble(to_device(rows, device).int() ^ _label(f"seed {seed}"))
        self._keys = _scramble(samples + _scramble(to_device(views, device).int() + 1))

    def on(self, device: torch.device | str) -> Draws:
        """The same numbers, on another device."""
        return Draws(*self._coordinates, device)

    def uniform(self, purpose: str, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        """[batch, *shape] in (low, high)."""
        counters = torch.arange(math.prod(shape), dtype=torch.int32, device=self._keys.device)
        bits = _scramble(_scramble(self._keys ^ _label(purpose))[:, None] + _scramble(counters + 1))
        fractions = ((bits & (2**_FRACTION_BITS - 1)).float() + 0.5) * 2.0**-_FRACTION_BITS
        return (low + (high - low) * fractions).reshape(len(self._keys), *shape)

    def normal(self, purpose: str, *shape: int) -> Tensor:
        return torch.erfinv(self.uniform(purpose, *shape, low=-1.0)) * math.sqrt(2)

    def chance(self, purpose: str, probability: float, *shape: int) -> Tensor:
        """True with the given probability."""
        return self.uniform(purpose, *shape) < probability
