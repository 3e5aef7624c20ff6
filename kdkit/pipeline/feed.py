"""Makes each step's lesson: a batch of views, with the frozen teachers' outputs for it."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from kdkit.interfaces.values import Batch, Mix
from kdkit.maths.transfer import to_device
from kdkit.pipeline.data import Data, in_batches
from kdkit.pipeline.teacher_outputs import LiveTeacher, StoredOutputs
from kdkit.training.objective import Lesson


@dataclass
class ViewFeed:
    data: Data
    rows: np.ndarray
    device: torch.device
    copies: int = 1
    first_view: int = 0
    cycle: int | None = None
    """How many views there are to go round; without it, each epoch has a new one."""
    length: int | None = None
    """An epoch's samples, if that means going round `rows` more than once."""
    live: dict[str, LiveTeacher] = field(default_factory=dict)
    stored: dict[str, StoredOutputs] = field(default_factory=dict)
    peers: dict[str, Data] = field(default_factory=dict)
    """Each trainable teacher's rendering."""

    def __len__(self) -> int:
        return self.length or len(self.rows)

    def lesson(self, positions: np.ndarray, epoch: int) -> Lesson:
        view = epoch % self.cycle if self.cycle else epoch
        laps, positions = np.divmod(positions, len(self.rows))
        views = self.first_view + view * math.ceil(len(self) / len(self.rows)) + laps
        batches: dict[str, Batch] = {}

        def as_rendered_in(data: Data) -> Batch:
            if data.key not in batches:
                batches[data.key] = data.viewed(self.rows[positions], views, self.device, self.copies)
            return batches[data.key]

        outputs = {name: teacher(as_rendered_in(teacher.data)) for name, teacher in self.live.items()}
        outputs |= {name: stored.rows(view, positions, self.device) for name, stored in self.stored.items()}
        return Lesson(
            as_rendered_in(self.data), outputs, {n: as_rendered_in(data).copy() for n, data in self.peers.items()}
        )


class FeatureFeed:
    """Gives a frozen backbone's stored features as the inputs, so that a step makes no view and runs no backbone."""

    def __init__(self, views: ViewFeed, features: StoredOutputs) -> None:
        self._views = views
        self._features = features
        self._labels: dict[int, Batch] = {}

    def __len__(self) -> int:
        return len(self._views)

    def lesson(self, positions: np.ndarray, epoch: int) -> Lesson:
        view = epoch % len(self._features)
        if view not in self._labels:
            self._labels[view] = self._labels_of(view)
        labels, index = self._labels[view], to_device(positions, self._views.device)
        ids = [labels.ids[position] for position in positions]
        mix = labels.mix and Mix(ids, labels.mix.target[index], labels.mix.share[index])
        pooled = self._features.rows(view, positions, self._views.device).features["pooled"]
        return Lesson(Batch(pooled, ids, labels.target[index], labels.labelled[index], mix=mix), {})

    def _labels_of(self, view: int) -> Batch:
        """A view may change the target, as mixup does, so they are taken from the views themselves."""
        lessons = (self._views.lesson(positions, view) for positions in in_batches(np.arange(len(self))))
        parts = [replace(lesson.batch, inputs=None) for lesson in lessons]
        mixes = [part.mix for part in parts if part.mix]
        return Batch(
            None,
            [name for part in parts for name in part.ids],
            torch.cat([part.target for part in parts]),
            torch.cat([part.labelled for part in parts]),
            mix=Mix([], torch.cat([m.target for m in mixes]), torch.cat([m.share for m in mixes])) if mixes else None,
        )
