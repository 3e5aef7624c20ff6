"""A data source with its splits and seeded views."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from kdkit.interfaces.data_source import DataSource
from kdkit.interfaces.values import Batch
from kdkit.maths.draws import Draws
from kdkit.pipeline.splits import split_rows
from kdkit.recipe.model import Choice
from kdkit.store.entries import Store
from kdkit.store.fingerprint import fingerprint

INFERENCE_BATCH = 32


class Data:
    def __init__(self, choice: Choice, store: Store, trained_on: np.ndarray | None = None) -> None:
        identity, share = choice.identity(), choice.slot.validation_share
        self.seed: int = choice.slot.seed
        self.key = fingerprint(identity, self.seed, share)
        read_with = {
            key: value for key, value in identity["options"].items() if key not in choice.component.view_options
        }
        workspace = partial(store.obtain, "data", fingerprint(identity | {"options": read_with}), choice.name)
        self.source: DataSource = choice.component(choice.options, workspace)
        self.spec = self.source.spec
        self.rows, self.duplicates = split_rows(self.source.samples, share, self.seed, trained_on)

    def plain(self, rows: np.ndarray, device: torch.device) -> Batch:
        return self.source.batch(rows, None, device)

    def viewed(self, rows: np.ndarray, view: int, device: torch.device, copies: int = 1) -> Batch:
        """`copies` different views of each row, for tasks that compare them."""
        views = np.repeat(view * copies + np.arange(copies), len(rows))
        rows = np.tile(rows, copies)
        return self.source.batch(rows, Draws(self.seed, rows, views, device), device)

    def targets(self, split: str) -> np.ndarray:
        return self.source.samples.targets[self.rows[split]]

    def summary(self) -> dict[str, object]:
        return {
            "synthetic": self.source.synthetic,
            "classes": len(self.spec.classes),
            **{split: len(rows) for split, rows in self.rows.items()},
            "duplicates_left_out": self.duplicates,
        }


def in_batches(rows: np.ndarray, size: int = INFERENCE_BATCH) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
