"""A finished run as plain data. Reading it builds no model and runs none of the code that its recipe names."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kdkit.arrays import read_npz
from kdkit.errors import KdkitError
from kdkit.files import read_json
from kdkit.pipeline.run_folder import SAMPLES, RunFolder
from kdkit.recipe.document import read_document


class RunRecord:
    def __init__(self, path: Path) -> None:
        self.folder = RunFolder(path)
        self.classes: list[str] = self.folder.read_record()["data"]["classes"]
        if not self.folder.result.is_file():
            raise KdkitError(f"{path} is not finished; run its recipe again first")
        self.result: dict[str, Any] = read_json(self.folder.result)
        self.metric: str = self.result["metric"]
        self.split = "test" if self.metric in self.result["student"].get("test", ()) else "val"
        """The split to report. Choices are made on `val` alone."""

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """Resolved."""
        return read_document(self.folder.recipe).values

    @cached_property
    def models(self) -> dict[str, dict[str, Any]]:
        """Entries of the result, as `student`, `baseline` and `teachers/<name>`."""
        own = {name: self.result[name] for name in ("student", "baseline") if name in self.result}
        return own | {f"teachers/{name}": teacher for name, teacher in self.result["teachers"].items()}

    def score(self, model: str, split: str) -> float | None:
        return self.models.get(model, {}).get(split, {}).get(self.metric)

    def teacher_scores(self, split: str) -> dict[str, float]:
        """Of those that were scored."""
        scores = {name: self.score(f"teachers/{name}", split) for name in self.result["teachers"]}
        return {name: score for name, score in scores.items() if score is not None}

    def history(self, model: str = "student") -> list[dict[str, float]]:
        return [record for record in self._records if record["model"] == model]

    @cached_property
    def _records(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.folder.metrics.read_bytes().splitlines()]

    def answers(self, model: str, split: str) -> dict[str, np.ndarray]:
        """What the task kept of a model's answer for each sample; see `Task.answers`."""
        arrays = read_npz(file) if (file := self.folder.answers(model)).is_file() else {}
        return {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{split}.")}

    def samples(self, split: str) -> dict[str, np.ndarray]:
        """Each sample's `id` and, where the data has them, `target` and `group`."""
        return self.answers(SAMPLES, split)
