"""A file of scores by sample id as a teacher, so that a model of any kind or modality can teach."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

import kdkit
from kdkit_general.score_files import read_scores

MOST_ROWS = 0.9
_KINDS: dict[str, Any] = {"auto": "logits", "logits": "logits", "probabilities": "softmax", "sigmoid": "sigmoid"}


class SavedScores(kdkit.Teacher):
    """Scores that some model gave each sample. They are the same for every view of it."""

    name = "scores"
    kind = "lookup"

    class Options(kdkit.Options):
        path: Path
        """An .npz with `ids` and `scores`, and optionally `classes`; or a table with an id and a column a class."""
        model: str | None = None
        """Which of the .npz's `teachers`, if its `scores` are [teachers, samples, classes]."""
        values: Literal["auto", "logits", "probabilities", "sigmoid"] = "auto"
        """`auto` tells from the values. `sigmoid` is a probability for each label by itself."""

    def __init__(self, options: Any, data: kdkit.DataSpec) -> None:
        super().__init__(options, data)
        ids, scores, self.classes = read_scores(options.path, options.model, data.classes)
        self._odd_rows = np.zeros(len(ids), bool)
        self.scores: torch.Tensor
        self.register_buffer("scores", self._as_logits(scores))
        self._rows = {name: row for row, name in enumerate(ids)}
        self._by_whole: dict[str, list[int]] = defaultdict(list)
        self._by_ending: dict[str, list[int]] = defaultdict(list)
        for row, name in enumerate(ids):
            self._by_whole[(endings := _endings(name))[0]].append(row)
            for ending in endings:
                self._by_ending[ending].append(row)

    def _as_logits(self, scores: np.ndarray) -> torch.Tensor:
        values, path, kind = self.options.values, self.options.path, self.data.task_kind
        if (values, kind) == ("auto", "labels") and scores.min() >= 0 and 1 < np.quantile(scores.max(1), 0.5) <= 100:
            scores = scores / 100  # percentages; logits that are never negative would give every label to every sample
        in_range = ((scores >= 0) & (scores <= 1)).all(1)
        distributions = kdkit.are_distributions(torch.from_numpy(scores)).numpy()
        if values == "auto" and kind != "quantities":
            if distributions.mean() > 0.5:
                values = "sigmoid" if kind == "labels" and in_range.mean() > 0.5 else "probabilities"
                self._odd_rows = ~(in_range if values == "sigmoid" else distributions)
            elif in_range.mean() > MOST_ROWS and kind == "labels":
                values, self._odd_rows = "sigmoid", ~in_range
            elif in_range.mean() > MOST_ROWS:
                raise kdkit.KdkitError(
                    f"{path} has only values from 0 to 1, in rows that do not add up to 1. "
                    "Say what they are with `values`: logits, probabilities or sigmoid"
                )
            elif _could_be_votes(scores):
                raise kdkit.KdkitError(
                    f"{path} has only whole numbers, none negative. Say what they are with `values`: "
                    "probabilities for counts of votes, or logits"
                )
        elif values in ("probabilities", "sigmoid") and (
            scores.min() < 0 or (values == "sigmoid" and scores.max() > 1)
        ):
            raise kdkit.KdkitError(f"{path} has values outside 0 to 1, so they are not {values}")
        return kdkit.as_logits(torch.from_numpy(scores).float(), _KINDS[values])

    def lacks(self, ids: Sequence[str]) -> list[str]:
        rows = [self._row(name) for name in ids]
        # A row that no sample claims, such as a total, does no harm.
        if odd := [name for name, row in zip(ids, rows, strict=True) if row is not None and self._odd_rows[row]]:
            raise kdkit.KdkitError(f"{self.options.path} holds probabilities, but not for {kdkit.first_few(odd)}")
        claims = np.bincount([row for row in rows if row is not None], minlength=len(self.scores))
        # `0001` cannot stand for both cat/0001.jpg and dog/0001.jpg.
        return [name for name, row in zip(ids, rows, strict=True) if row is None or claims[row] > 1]

    def forward(self, batch: kdkit.Batch) -> kdkit.Output:
        own = self._look_up(batch.ids)
        if batch.mix is None:
            return kdkit.Output(own)
        other, share = self._look_up(batch.mix.ids), batch.mix.share[:, None]
        if batch.target.is_floating_point():
            return kdkit.Output(torch.lerp(own, other, share))
        return kdkit.Output(torch.logaddexp(own.log_softmax(1) + (-share).log1p(), other.log_softmax(1) + share.log()))

    def _look_up(self, ids: Sequence[str]) -> torch.Tensor:
        rows = [self._row(name) for name in ids]
        if None in rows:
            raise kdkit.KdkitError(f"{self.options.path} has no scores for {ids[rows.index(None)]}")
        return self.scores[kdkit.to_device(rows, self.scores.device)]

    def _row(self, name: str) -> int | None:
        if name in self._rows:
            return self._rows[name]
        # One of the two may have more folders in front, but they must agree on all that both have.
        whole, *shorter = _endings(name)
        found = self._by_ending.get(whole) or next(filter(None, map(self._by_whole.get, shorter)), [])
        return found[0] if len(found) == 1 else None


def _could_be_votes(scores: np.ndarray) -> bool:
    """Rows that all hold the same values only mark a class, however they are read."""
    return bool(scores.min() >= 0 and (scores == scores.round()).all() and np.ptp(np.sort(scores, 1), axis=0).any())


def _endings(name: str) -> list[str]:
    """Without its extension, and then without ever more of its folders."""
    *folders, file = name.replace("\\", "/").split("/")
    stem, _, extension = file.rpartition(".")
    parts = [*folders, stem if stem and extension[:1].isalpha() else file]
    return ["/".join(parts[start:]) for start in range(len(parts))]
