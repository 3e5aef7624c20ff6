"""A set of images, before any is decoded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Listing:
    origin: str
    """What messages call it."""
    ids: list[str]
    targets: list[Any]
    """As `kdkit.encode_targets` takes them."""
    splits: list[str]
    read: Callable[[int], Any]
    """A row's pixels, as `kdkit.read_pixels` gives them."""
    classes: list[str] | None = None
    groups: np.ndarray | None = None
    contents: str | None = None
    """See `DataSource.contents`."""
    reads_in_any_order: bool = True
    group_names: np.ndarray | None = None

    def with_unlabelled(self, more: Listing) -> Listing:
        """All of `more` but what it sets aside for testing joins the training split, without its labels."""
        rows, count = [row for row, split in enumerate(more.splits) if split == "train"], len(self.ids)
        return replace(
            self,
            ids=self.ids + [f"unlabelled/{more.ids[row]}" for row in rows],
            targets=self.targets + [None] * len(rows),
            splits=self.splits + ["train"] * len(rows),
            read=lambda row: self.read(row) if row < count else more.read(rows[row - count]),
            groups=None if self.groups is None else np.pad(self.groups, (0, len(rows)), constant_values=-1),
            group_names=None if self.group_names is None else np.append(self.group_names, [""] * len(rows)),
            contents=f"{self.contents} {more.contents}",
            reads_in_any_order=self.reads_in_any_order and more.reads_in_any_order,
        )
