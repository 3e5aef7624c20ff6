"""From a raw keypoint clip to a model input, in NumPy. Training runs this same code."""

from .preparer import Preparer

__all__ = ["Preparer"]
