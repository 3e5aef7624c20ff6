"""Makes each step's lesson: a batch of views, with the frozen teachers' outputs for it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import torch

from kdkit.pipeline.data import Data
from kdkit.pipeline.teacher_outputs import LiveTeacher, StoredOutputs
from kdkit.training.objective import Lesson


@dataclass
class ViewFeed:
    data: Data
    device: torch.device
    copies: int = 1
    first_view: int = 0
    cycle: int | None = None
    """How many views there are to go round; without it, each epoch has a new one."""
    live: dict[str, LiveTeacher] = field(default_factory=dict)
    stored: dict[str, StoredOutputs] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.data.rows["train"])

    def lesson(self, positions: np.ndarray, epoch: int) -> Lesson:
        view = self.first_view + (epoch % self.cycle if self.cycle else epoch)
        batch = self.data.viewed(self.data.rows["train"][positions], view, self.device, self.copies)
        outputs = {name: teacher(batch) for name, teacher in self.live.items()}
        outputs |= {name: stored.rows(view, positions, self.device) for name, stored in self.stored.items()}
        return Lesson(batch, outputs)
