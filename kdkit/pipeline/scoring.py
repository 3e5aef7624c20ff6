"""Scores a model on a split, in float32 and through the task's own `decode`, as a bundle would."""

from collections.abc import Callable, Sequence

import torch

from kdkit.interfaces.task import Task
from kdkit.interfaces.values import Batch, Output
from kdkit.pipeline.data import Data, in_batches
from kdkit.progress import Advance, track

Scores = dict[str, float]
Forward = Callable[[Batch], Output]


@torch.no_grad()
def score(
    forward: Forward, task: Task, data: Data, split: str, device: torch.device, advance: Advance = lambda _: None
) -> Scores:
    predictions: list[object] = []
    for rows in in_batches(data.rows[split]):
        batch = data.plain(rows, device)
        outputs = forward(batch).logits.float().cpu().numpy()
        predictions += map(task.decode, outputs, batch.contexts or [None] * len(rows))
        advance(len(rows))
    return {name: float(value) for name, value in task.metrics(predictions, data.targets(split)).items()}


def score_splits(
    label: str, forward: Forward, task: Task, data: Data, device: torch.device, splits: Sequence[str] = ()
) -> dict[str, Scores]:
    """By default on the held-out splits that have samples."""
    splits = splits or [split for split in ("val", "test") if len(data.rows[split])]
    with track(f"Scoring {label}", sum(len(data.rows[split]) for split in splits)) as advance:
        return {split: score(forward, task, data, split, device, advance) for split in splits}
