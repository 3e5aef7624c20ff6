"""Scores a model on a split, in float32 and through the task's own `decode`, as a bundle would."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import torch

from kdkit.errors import KdkitError, first_few
from kdkit.interfaces.data_source import DataSource
from kdkit.interfaces.task import Task
from kdkit.interfaces.values import Batch, Output
from kdkit.maths import ranks
from kdkit.maths.precision import without_tf32
from kdkit.pipeline.data import Data, in_batches
from kdkit.progress import track

TRAINING_SAMPLES_BETWEEN_EPOCHS = 20_000  # for a task that fits something on them each time it scores
CALIBRATION_VIEWS = 3

type Scores = dict[str, float]
type Forward = Callable[[Batch], Output]


@dataclass
class Exam:
    """One model on one set of data: what a task scores from."""

    model: Forward
    task: Task
    data: Data
    device: torch.device
    label: str | None = None
    """What progress lines call the model. None during training."""
    fine_tune: Callable[[np.ndarray, dict[str, Any], bool], Scores] | None = None
    """In `kdkit eval`: `fine_tune(rows, recipe, from_scratch)` trains the model on those rows for the `task` and
    `train` blocks of `recipe`, and gives its scores on each held-out split, as `val.top1` and so on."""
    notes: dict[str, Any] = field(default_factory=dict)
    """For the task to keep what it works out for one split and needs for the next."""
    answers: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    """By split: what `Task.score` keeps of each sample's answer; see `Task.answers`."""
    _features: dict[str, torch.Tensor] = field(default_factory=dict)

    @property
    def is_final(self) -> bool:
        """False between epochs, when scoring should be quick."""
        return self.label is not None

    @property
    def source(self) -> DataSource:
        return self.data.source

    def rows(self, split: str) -> np.ndarray:
        """Its labelled samples or, if the data has no labels at all, all of them."""
        rows = self.data.labelled(split) if self.data.has_labels else self.data.rows[split]
        if self.is_final or split != "train" or len(rows) <= TRAINING_SAMPLES_BETWEEN_EPOCHS:
            return rows
        return np.sort(np.random.default_rng(0).permutation(rows)[:TRAINING_SAMPLES_BETWEEN_EPOCHS])

    def targets(self, split: str) -> np.ndarray:
        return self.source.samples.targets[self.rows(split)]

    def batches(self, split: str, view: int | None = None) -> Iterator[Batch]:
        """Plain samples, or their view of this number."""
        return self._batches(self.rows(split), split, view)

    def _own_batches(self, split: str) -> Iterator[Batch]:
        """Where processes share the scoring, this one's."""
        return self._batches(ranks.own_share(self.rows(split)), split, None)

    def _batches(self, rows: np.ndarray, split: str, view: int | None) -> Iterator[Batch]:
        with track(self.label and f"Scoring {self.label} on {split}", len(rows)) as advance:
            for chunk in in_batches(rows):
                plain = view is None
                yield self.data.plain(chunk, self.device) if plain else self.data.viewed(chunk, view or 0, self.device)
                advance(len(chunk))

    def calibration_batches(self) -> Iterator[Batch]:
        """Validation samples, then some views of them: in use, inputs are less neat. None before training,
        or without labels."""
        views = [None] if self.source.views == "none" else [None, *range(CALIBRATION_VIEWS)]
        for view in views if self.is_final and self.data.has_labels else ():
            yield from replace(self, label=None).batches("val", view)

    @torch.no_grad()
    def forward(self, batch: Batch) -> Output:
        with without_tf32():
            return self.model(batch).float()

    def predictions(self, split: str, predict: Callable[[Batch], torch.Tensor] | None = None) -> list[Any]:
        """Decoded from the model's logits, or from what `predict` gives."""
        predictions: list[Any] = []
        for batch in self._own_batches(split):
            outputs = self._outputs(batch, predict)
            predictions += map(self.task.decode, outputs, batch.contexts or [None] * len(batch), strict=True)
        return list(chain(*ranks.from_all(predictions)))

    def logits(self, split: str) -> np.ndarray:
        return np.concatenate(list(chain(*ranks.from_all(list(map(self._outputs, self._own_batches(split)))))))

    def _outputs(self, batch: Batch, predict: Callable[[Batch], torch.Tensor] | None = None) -> np.ndarray:
        outputs = (predict(batch) if predict else self.forward(batch).logits).cpu().numpy()
        # A logit of minus infinity rules its class out, which is an answer.
        if faulty := [name for name, row in zip(batch.ids, outputs, strict=True) if not np.isfinite(row.max())]:
            raise KdkitError(f"{self.label or 'the model'} gives outputs that are not finite for {first_few(faulty)}")
        return np.asarray(outputs)

    def features(self, split: str) -> torch.Tensor:
        """Pooled, and extracted once however often they are asked for."""
        if split not in self._features:
            own = [self.forward(batch).features["pooled"].cpu() for batch in self._own_batches(split)]
            self._features[split] = torch.cat(list(chain(*ranks.from_all(own))))
        return self._features[split]

    def kept_answers(self) -> dict[str, np.ndarray]:
        return {f"{split}.{name}": values for split, kept in self.answers.items() for name, values in kept.items()}

    def kept_samples(self) -> dict[str, np.ndarray]:
        """What those answers are about."""
        samples = self.source.samples
        about = {"id": samples.ids}
        if samples.targets.ndim == 1 and self.data.has_labels:
            about["target"] = samples.targets
        if samples.groups is not None:
            about["group"] = samples.group_labels
        return {
            f"{split}.{name}": values[self.rows(split)] for split in ("val", "test") for name, values in about.items()
        }

    def score(self, split: str) -> Scores:
        return {name: float(value) for name, value in self.task.score(self, split).items()}

    def score_splits(self, splits: Sequence[str] = ()) -> dict[str, Scores]:
        """By default the held-out splits that have samples."""
        return {split: self.score(split) for split in splits or [s for s in ("val", "test") if len(self.rows(s))]}
