"""The `DataSource` interface: samples, their views, and how a device prepares them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from kdkit.interfaces.component import Component, Edge
from kdkit.interfaces.values import Batch, DataSpec
from kdkit.maths.draws import Draws

Workspace = Callable[[Callable[[Path], None]], Path]
"""`workspace(fill)` gives this data's folder in the store, calling `fill(folder)` first if there is none yet."""


@dataclass(frozen=True)
class Samples:
    """One value a sample in each array. A sample's position is its row."""

    ids: np.ndarray
    targets: np.ndarray
    splits: np.ndarray
    """`train`, `val` or `test`."""
    groups: np.ndarray | None = None
    """Samples of one group, such as a signer, stay together when validation data is cut. -1 is unknown."""
    digests: np.ndarray | None = None
    """Equal for samples with equal contents, so that held-out copies of training samples are not scored."""

    @property
    def identities(self) -> np.ndarray:
        return self.ids.astype(str) if self.digests is None else self.digests


class DataSource(Component, ABC):
    """Its constructor reads and checks the data, and sets `spec` and `samples`."""

    default_task: ClassVar[str] = "classification"
    synthetic: ClassVar[bool] = False
    """Results on made-up data are labelled as such."""
    view_options: ClassVar[tuple[str, ...]] = ()
    """Options that do not affect what it puts in its workspace, so that changing them makes no second copy."""
    time_axis: ClassVar[int | None] = None
    """The axis of a batch of inputs whose length a deployment may leave open."""

    spec: DataSpec
    samples: Samples

    def __init__(self, options: Any, workspace: Workspace) -> None:
        super().__init__(options)

    @abstractmethod
    def inputs(self, rows: np.ndarray, draws: Draws | None, device: torch.device) -> Any:
        """Model inputs for these rows: views made from `draws` alone or, without draws, what `prepare` gives."""

    @abstractmethod
    def raw(self, row: int) -> Any:
        """A sample as an application would hand it to a bundle: an array, or a dict of arrays."""

    @abstractmethod
    def edge(self) -> Edge:
        """A module with `Preparer(settings)`, which has `prepare(raw) -> inputs, context` and `read(path)`."""

    def batch(self, rows: np.ndarray, draws: Draws | None, device: torch.device) -> Batch:
        """Override this where a view changes the target, or where there are lengths or contexts."""
        return Batch(
            inputs=self.inputs(rows, draws, device),
            ids=self.samples.ids[rows].tolist(),
            target=torch.as_tensor(self.samples.targets[rows], device=device),
            labelled=torch.ones(len(rows), dtype=torch.bool, device=device),
        )
