"""Runs a bundle with TensorRT 8.2, 8.5, 10 or 11, through pycuda. Versions are told apart by their attributes."""

from .runner import Backend

__all__ = ["Backend"]
