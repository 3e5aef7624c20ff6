"""The earlier runs that a recipe's teachers and checkpoints come from, and the samples that those learned from."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from kdkit.errors import KdkitError, first_few
from kdkit.interfaces.data_source import Samples
from kdkit.interfaces.values import DataSpec
from kdkit.pipeline.data import Data
from kdkit.pipeline.run_folder import RunFolder
from kdkit.pipeline.splits import HELD_OUT, SPLITS, Splits, split_for_training
from kdkit.pipeline.stored_splits import StoredSplits, short_identity
from kdkit.recipe.document import read_document
from kdkit.recipe.model import Choice
from kdkit.weights import read_origin

DEEPEST_FILE = 3  # as RUN/deploy/NAME/model.onnx is


class Lineage:
    def __init__(self, data: Choice) -> None:
        self._data = data
        self._runs: dict[str, tuple[RunFolder, StoredSplits]] = {}
        self._loose: dict[str, Path] = {}

    def __len__(self) -> int:
        return len(self._runs) + len(self._loose)

    def add(self, model: str, files: Iterable[Path]) -> None:
        """`files` are those that the model is made from."""
        for file in files:
            if folder := _enclosing_run(file):
                self._runs[f"{model} comes from {folder.path}"] = folder, StoredSplits.read(folder)
            elif file.suffix == ".safetensors":
                self._loose[f"{model} has the weights {file}"] = file

    @property
    def seen(self) -> np.ndarray:
        keys = {key for _, stored in self._runs.values() for key in stored.seen if isinstance(key, bytes)}
        return np.array(sorted(keys), "S16")

    def split(self, samples: Samples, shares: dict[str, float], seed: int, by_label: bool) -> Splits:
        """Splits in which no held-out sample is one that those runs learned from."""
        splits = split_for_training(samples, shares, seed, by_label, self._earlier_splits(samples))
        if self._runs:
            without_them = split_for_training(samples, shares, seed, by_label)
            if lost := [split for split in HELD_OUT if len(without_them.rows[split]) and not len(splits.rows[split])]:
                raise KdkitError(
                    f"no {' or '.join(lost)} sample is left that the models have not seen, since "
                    f"{first_few(self._runs)}. Split the data as that run did, add samples, or train the model afresh"
                )
        self._require_unseen(samples, np.concatenate([splits.rows[split] for split in HELD_OUT]))
        return splits

    def compare_with(self, data: Data) -> None:
        """Adds caveats to the data. Refuses another fitted range, as of 16-bit pixels, since all models share one."""
        fitted = data.source.fitted_options()
        for cause, (folder, stored) in self._runs.items():
            record = folder.read_record()
            data.compare_with_earlier(DataSpec(**record["data"]), stored.trained_groups)
            for key, earlier in record.get("fitted", {}).items():
                are_ranges = isinstance(earlier, list) and isinstance(fitted.get(key), list)
                if are_ranges and earlier != fitted[key] and getattr(self._data.options, key) == "auto":
                    raise KdkitError(
                        f"{cause}, which had the {key} {earlier}, and this data gets {fitted[key]}. "
                        f"Set data.{key}: to {earlier}, for that model to see what it was trained on"
                    )

    def _earlier_splits(self, samples: Samples) -> np.ndarray:
        """Each sample's split in those runs, or "". Where they differ, training counts first and testing last."""
        splits = np.full(len(samples.ids), "", "U5")
        each = [
            stored.of(samples, folder.recipe.is_file() and self._data.reads_as(_data_block(folder)))
            for folder, stored in self._runs.values()
        ]
        for split in reversed(SPLITS):
            for own in each:
                splits[own == split] = split
        return splits

    def _require_unseen(self, samples: Samples, held_out: np.ndarray) -> None:
        for cause, file in self._loose.items():
            seen = set(read_origin(file).get("seen", ()))
            if leaked := [samples.ids[row] for row in held_out if short_identity(samples.identities[row]) in seen]:
                raise KdkitError(
                    f"{cause}, which were trained on samples that are held out here, such as {first_few(leaked, 3)}. "
                    "Name the file inside its run folder, so that all such samples can be left out of the scores"
                )


def _data_block(folder: RunFolder) -> dict[str, Any]:
    return dict(read_document(folder.recipe).values["data"])


def _enclosing_run(file: Path) -> RunFolder | None:
    folders = map(RunFolder, file.resolve().parents[:DEEPEST_FILE])
    return next((folder for folder in folders if folder.record.is_file() and folder.trained_on.is_file()), None)
