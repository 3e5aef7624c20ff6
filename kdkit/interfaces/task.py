"""The `Task` interface: what is learned from labels, and how it is scored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from kdkit.interfaces.component import Component, Edge
from kdkit.interfaces.values import Batch, DataSpec


class Task(Component, ABC):
    kind: ClassVar[str]
    """What its predictions are, such as `classes`. Strategies name the kinds that they accept."""

    metric: ClassVar[str]
    """The key of `metrics` that chooses checkpoints and that `expect` refers to. Higher is better."""

    views_per_sample: ClassVar[int] = 1
    """A training batch holds this many views of each sample: all first views, then all second views."""

    def __init__(self, options: Any, data: DataSpec) -> None:
        super().__init__(options)
        self.data = data

    @abstractmethod
    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The supervised loss, as a scalar, over the labelled samples."""

    @abstractmethod
    def edge(self) -> Edge:
        """A module with `Decoder(settings).decode(outputs, context)`, for one sample's outputs."""

    @abstractmethod
    def metrics(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, float]:
        """Scores for decoded predictions."""

    @abstractmethod
    def agreement(self, reference: np.ndarray, deployed: np.ndarray) -> float:
        """From 0 to 1: how far a deployed model's outputs, [samples, ...], mean the same as PyTorch's."""

    def guessing_score(self, targets: np.ndarray) -> float | None:
        """The most that a model which knows nothing would plausibly score on these targets, if that can be said."""
        return None

    def decode(self, outputs: np.ndarray, context: Any = None) -> Any:
        """One sample's prediction, from the code that a bundle runs."""
        return self._decoder.decode(outputs, context)

    @cached_property
    def _decoder(self) -> Any:
        edge = self.edge()
        return edge.code.Decoder(edge.settings)
