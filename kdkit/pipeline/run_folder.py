"""The run folder: its files, its lock, and which run it belongs to."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kdkit.errors import KdkitError, first_few
from kdkit.files import read_json

FORMAT = 1
SAMPLES = "samples"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "run.json"
        self.recipe = path / "recipe.yaml"
        self.metrics = path / "metrics.jsonl"
        self.trained_on = path / "trained_on.npy"
        self.splits = path / "splits.npz"
        self.code = path / "code.json"
        self.result = path / "result.json"
        self.report = path / "report.html"
        self.tensorboard = path / "tensorboard"

    def weights(self, model: str) -> Path:
        """`student`, `baseline` or `teachers/<name>`."""
        return self.path / f"{model}.safetensors"

    def answers(self, model: str) -> Path:
        """Of such a model, or `SAMPLES` for what they answer."""
        return self.path / "answers" / f"{model}.npz"

    def read_record(self) -> dict[str, Any]:
        if not self.record.is_file():
            raise KdkitError(f"{self.path} is not a run folder: it has no {self.record.name}")
        record = dict(read_json(self.record))
        if record.get("format") != FORMAT:
            raise KdkitError(f"{self.path} has format {record.get('format')}, from a newer kdkit; this reads {FORMAT}")
        return record

    def record_if_own(self, parts: dict[str, str]) -> dict[str, Any] | None:
        """The record of an earlier start of this run, or None for an unused folder. Any other folder is refused."""
        if self.record.is_file():
            if (earlier := (record := self.read_record())["parts"]) == parts:
                return record
            changed = [part for part in parts | earlier if parts.get(part) != earlier.get(part)]
            raise KdkitError(
                f"{self.path} holds another run, which differs in the options, files or code of: {first_few(changed)}. "
                "Choose another --out; whatever the two runs have in common is reused from the store"
            )
        if self.path.is_file() or any(not file.name.startswith(".") for file in self.path.glob("*")):
            raise KdkitError(f"{self.path} is not empty and holds no run; choose another --out")
        return None

    def finished_result(self) -> dict[str, Any] | None:
        return dict(read_json(self.result)) if self.result.is_file() and self.weights("student").is_file() else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise KdkitError(f"{self.path} is in use by another kdkit process") from None
        with held:
            yield

    def log(self, record: dict[str, Any]) -> None:
        with self.metrics.open("a", encoding="utf-8", newline="\n") as file:
            file.write(json.dumps(record) + "\n")
