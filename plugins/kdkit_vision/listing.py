"""A set of images, before any is decoded."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

import kdkit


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
    left_out: tuple[str, ...] = ()
    """A sentence for each kind of file that was found and is not used."""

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
            left_out=(*self.left_out, *more.left_out),
            contents=f"{self.contents} {more.contents}",
            reads_in_any_order=self.reads_in_any_order and more.reads_in_any_order,
        )


def files_left_out(tree: kdkit.FileTree, images: Collection[str], tables: Collection[str] = ()) -> tuple[str, ...]:
    """Says what became of the files in `tree`, unless all are among the `images` or the `tables` that were read."""
    if not (others := sorted(set(tree.names) - {*images, *tables})):
        return ()
    unlisted = [name for name in others if name.lower().endswith(kdkit.IMAGE_EXTENSIONS)]
    kinds = Counter(PurePosixPath(name).suffix.lower() or name for name in sorted(set(others) - set(unlisted)))
    reasons = [f"{len(unlisted)} that no table lists ({kdkit.first_few(unlisted, 2)})"] * bool(unlisted)
    if kinds:
        counts = kdkit.first_few(f"{count} {kind}" for kind, count in kinds.most_common())
        reasons.append(f"{kinds.total()} not read as images or labels ({counts})")
    return (
        f"Of {len(tree.names)} files in {tree.path}, {len(images)} images are used. Left out: {'; '.join(reasons)}.",
    )
