"""A data source with its splits and seeded views."""

import copy
import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kdkit.errors import KdkitError
from kdkit.interfaces.data_source import DataSource, Samples, Workspace
from kdkit.interfaces.task import Task
from kdkit.interfaces.values import Batch, DataSpec
from kdkit.maths.draws import Draws
from kdkit.pipeline.splits import HELD_OUT, Splits, split_for_training, with_fold
from kdkit.progress import warn_once
from kdkit.recipe.document import Document
from kdkit.recipe.model import Choice
from kdkit.recipe.problems import Problems
from kdkit.store.entries import Store
from kdkit.store.fingerprint import fingerprint

INFERENCE_BATCH = 32
CPU = torch.device("cpu")

type Splitter = Callable[[Samples, dict[str, float], int, bool], Splits]
"""Takes the samples, the held-out shares, the seed, and whether the task learns from labels."""


class Data:
    def __init__(self, choice: Choice, store: Store, task: type[Task], split: Splitter = split_for_training) -> None:
        test_share = choice.component.test_share if choice.slot.test_share is None else choice.slot.test_share
        share = {"val": choice.slot.validation_share, "test": test_share}
        self.seed: int = choice.slot.seed

        def obtain(fill: Callable[[Path], None], contents: str | None) -> Path:
            key = fingerprint(choice.identity(without=choice.component.view_options), contents)
            return store.obtain("data", key, choice.name, fill)

        workspace = Workspace(obtain, store.free_bytes(), task.kind, task.views_per_sample)
        self.source: DataSource = choice.component(choice.options, workspace)
        samples, by_label = self.source.samples, task.learns_from_labels
        if not by_label and not samples.has_label[samples.splits == "train"].any():
            # Labels on held-out samples alone can score nothing, since there would be none to fit on.
            self.source.samples = samples = replace(samples, labelled=np.zeros(len(samples.ids), bool))
            self.source.spec = replace(self.source.spec, classes=[])
        if fold := choice.slot.fold:
            self.source.samples = samples = with_fold(samples, fold, self.seed, self.source.group_noun)
        self.spec = replace(self.source.spec, task_kind=task.kind)
        splits = split(samples, share, self.seed, by_label)
        self.rows, self.duplicates = splits.rows, splits.copies
        self.source.training_rows = self.rows["train"]
        self.supervised_rows = self.labelled("train") if by_label else self.rows["train"]
        """What a model without teachers can learn from."""
        self.split_digest = fingerprint([hashlib.sha256(rows.data).hexdigest() for rows in self.rows.values()])
        viewed = [self.seed, by_label, task.kind, task.views_per_sample]
        self._unrendered = fingerprint(choice.identity(), self.source.contents, self.split_digest, viewed)
        self._earlier_caveats: list[str] = []
        self._render(self.spec.rendering)

    def compare_with_earlier(self, trained_on: DataSpec, trained_groups: Collection[str]) -> None:
        """Adds the caveats of scoring a model here that learned from other data, and from those groups."""
        groups, noun = self.source.samples.group_labels, self.source.group_noun
        # The source already reports the groups that it trains on itself.
        unreported = list(set(trained_groups) - set(groups[self.rows["train"]].tolist()))
        caveats = self.source.differences(trained_on)
        for split in HELD_OUT:
            if (seen := np.isin(groups[self.rows[split]], unreported)).any():
                caveats.append(
                    f"{seen.mean():.0%} of {split} is from a {noun} that an earlier run trained on, "
                    "so scores may be inflated."
                )
        for caveat in caveats:
            warn_once(caveat)
        self._earlier_caveats = list(dict.fromkeys([*self._earlier_caveats, *caveats]))

    def rendered(self, rendering: dict[str, Any]) -> Data:
        """The same samples and views, as one model wants them."""
        other = copy.copy(self)
        other.source = copy.copy(self.source)
        other._render(rendering)
        return other

    def with_views(self, options: dict[str, Any]) -> Data:
        """The same samples, with other values for those of the source's `view_options` that it has."""
        other, source = copy.copy(self), self.source
        changes = {key: value for key, value in options.items() if key in source.view_options}
        other.source = copy.copy(source)
        other.source.options = source.Options(**source.options.model_dump() | changes)
        other.key = other._unrendered = fingerprint(self.key, changes)
        return other

    def _render(self, rendering: dict[str, Any]) -> None:
        if rendering and not self.source.Rendering.model_fields:
            raise KdkitError(f"input: the data source '{self.source.name}' gives every model the same inputs")
        problems = Problems(Document({}, {(): ""}))
        self.source.rendering = problems.parse(self.source.Rendering, rendering, ("input",), [])
        problems.raise_if_any()
        self.key = fingerprint(self._unrendered, self.source.rendering.model_dump(mode="json"))

    def plain(self, rows: np.ndarray, device: torch.device = CPU) -> Batch:
        return self.source.batch(rows, None, device)

    def example(self, rendering: dict[str, Any], count: int = 1) -> Batch:
        """Up to `count` samples, from all over the training split if there is one."""
        rows = next(rows for rows in self.rows.values() if len(rows))
        return self.rendered(rendering).plain(rows[:: max(1, len(rows) // count)][:count])

    def viewed(self, rows: np.ndarray, view: int | np.ndarray, device: torch.device = CPU, copies: int = 1) -> Batch:
        """`copies` different views of each row, for tasks that compare them."""
        views = (np.broadcast_to(view, len(rows)) * copies + np.arange(copies)[:, None]).ravel()
        rows = np.tile(rows, copies)
        return self.source.batch(rows, Draws(self.seed, rows, views, device), device)

    @property
    def has_labels(self) -> bool:
        return bool(self.source.samples.has_label.any())

    def labelled(self, split: str) -> np.ndarray:
        return self.rows[split][self.source.samples.has_label[self.rows[split]]]

    def summary(self) -> dict[str, object]:
        return {
            "synthetic": self.source.synthetic,
            "classes": len(self.spec.classes),
            **{split: len(rows) for split, rows in self.rows.items()},
            "unlabelled": len(self.rows["train"]) - len(self.labelled("train")),
            "duplicates_left_out": self.duplicates,
            "group_noun": self.source.group_noun,
            "caveats": [*self.source.caveats(self.rows), *self._unscored(), *self._earlier_caveats],
        }

    def _unscored(self) -> list[str]:
        samples = self.source.samples
        count = (np.isin(samples.splits, HELD_OUT) & ~samples.has_label).sum() if self.has_labels else 0
        return [f"Held-out samples that are not scored, having no label or a negative one: {count}."] if count else []


def in_batches(rows: np.ndarray, size: int = INFERENCE_BATCH) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
