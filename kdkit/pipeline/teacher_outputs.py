"""Stored teacher outputs: for each teacher and view, a memory-mapped array of logits and of each feature read."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from kdkit.arrays import new_array
from kdkit.errors import KdkitError
from kdkit.files import read_json, write_json
from kdkit.interfaces.networks import Teacher
from kdkit.interfaces.values import Batch, Output
from kdkit.maths import ranks
from kdkit.maths.transfer import Rows
from kdkit.pipeline.data import INFERENCE_BATCH, Data, in_batches
from kdkit.progress import say, track
from kdkit.store.entries import Store
from kdkit.store.fingerprint import fingerprint
from kdkit.training.hardware import Hardware
from kdkit.weights import digest_weights

ROWS_RECHECKED = 3
# The error allowed in a recomputed row, as a share of its length. Sums run in another order in another batch.
TOLERANCE = {"fp32": 0.005, "fp16": 0.02, "bf16": 0.08}
# Features are halved if their largest value is in here: far from float16's overflow and from its coarse subnormals.
HALF_RANGE = (1e-2, 3e4)

_LOGITS = ""  # the one field name that no feature can have


@dataclass(frozen=True)
class LiveTeacher:
    """A frozen or look-up teacher, reduced to what the strategies read."""

    name: str
    network: Teacher
    reads: Sequence[str]
    hardware: Hardware
    data: Data
    """In its own rendering."""
    align: Callable[[Output], Output]
    """Puts its logits in the order of the data's classes."""

    def __post_init__(self) -> None:
        self.network.to(self.hardware.device).eval()

    @torch.no_grad()
    def __call__(self, batch: Batch) -> Output:
        with self.hardware.autocast():
            output = self.align(self.network(batch.copy()))
        return Output(output.logits, {name: output.features[name] for name in self.reads}).float()


class StoredOutputs:
    """One teacher's entries, a view each. Beside those on a GPU, only the view in use is open."""

    def __init__(self, folders: list[Path], reads: Sequence[str]) -> None:
        self._folders = folders
        self._reads = reads
        self._open: dict[int, dict[str, Rows]] = {}

    def __len__(self) -> int:
        return len(self._folders)

    def rows(self, view: int, positions: np.ndarray, device: torch.device) -> Output:
        if view not in self._open:
            folder = self._folders[view]
            if not folder.is_dir():
                raise KdkitError(f"{folder} was deleted during this run; the same command stores it again and resumes")
            self._open = {n: kept for n, kept in self._open.items() if all(rows.is_resident for rows in kept.values())}
            self._open[view] = {
                name: Rows(np.load(folder / file, mmap_mode="r"), axis=1)
                for name, file in read_json(folder / "fields.json").items()
                if name in (_LOGITS, *self._reads)
            }
        tensors = {name: rows.take(positions, device).flatten(0, 1).float() for name, rows in self._open[view].items()}
        return Output(tensors.pop(_LOGITS, None), tensors)


class OutputFiller:
    """Fills, finds and rechecks one teacher's entries."""

    def __init__(
        self, teacher: LiveTeacher, identity: object, rows: np.ndarray, first_view: int, copies: int, store: Store
    ) -> None:
        self._teacher = teacher
        self._first_view = first_view
        self._copies = copies
        self._store = store
        self._rows = rows
        views = [teacher.data.key, len(rows), first_view, copies]
        self._key = fingerprint(identity, digest_weights(teacher.network), views, teacher.hardware.precision)

    def obtain(self, views: int) -> StoredOutputs:
        if ranks.rank():  # a helper is told which views to compute its share of, and then where they all are
            while isinstance(told := ranks.from_first(), int):
                deque(self._compute_all(told), maxlen=0)
            return StoredOutputs(told, self._teacher.reads)
        found = [self._newest_with_all_fields(view) for view in range(views)]
        label = f"Storing the outputs of {self._teacher.name}"
        with track(label, found.count(None) * len(self._rows)) as self._advance:
            folders = [self._trusted(view, folder) for view, folder in enumerate(found)]
        return StoredOutputs(ranks.from_first(folders), self._teacher.reads)

    def _trusted(self, view: int, folder: Path | None) -> Path:
        folder = folder or self._publish(view)
        if self._recheck(view, folder):
            return folder
        say(f"Stored outputs of {self._teacher.name} differ from what it gives now, so view {view} is stored afresh.")
        if self._recheck(view, folder := self._publish(view, rejected=folder)):
            return folder
        raise KdkitError(
            f"teacher '{self._teacher.name}' does not repeat its outputs for the same view, so they cannot be stored. "
            "It, or the data, is random or depends on the batch; `train.views: live` needs no repeats"
        )

    def _generations(self, view: int) -> list[str]:
        return self._store.keys("outputs", f"{self._key}-{view}-")

    def _newest_with_all_fields(self, view: int) -> Path | None:
        for key in reversed(self._generations(view)):
            folder = self._store.find("outputs", key)
            if folder and set(self._teacher.reads) <= set(read_json(folder / "fields.json")):
                return folder
        return None

    def _publish(self, view: int, rejected: Path | None = None) -> Path:
        """A new generation, since another run may be reading an older one."""
        if (folder := self._newest_with_all_fields(view)) and folder != rejected:
            return folder  # another run has just made it
        generation = max((int(key.split("-")[2]) + 1 for key in self._generations(view)), default=0)
        # The fields are in the name, so that runs which read different features never claim the same entry.
        key = f"{self._key}-{view}-{generation:04}-{fingerprint(sorted(self._teacher.reads))[:6]}"
        label = f"teacher {self._teacher.name} ({self._teacher.network.name})"
        return self._store.obtain("outputs", key, label, lambda folder: self._fill(view, folder))

    def _compute(self, view: int, positions: np.ndarray) -> dict[str, torch.Tensor]:
        teacher, rows = self._teacher, self._rows[positions]
        return fields_of(
            teacher(teacher.data.viewed(rows, self._first_view + view, teacher.hardware.device, self._copies))
        )

    def _compute_all(self, view: int) -> Iterator[tuple[np.ndarray, dict[str, torch.Tensor]]]:
        """Batch by batch, from every process that shares the work: the positions, and [copies, samples, ...]."""
        for positions in in_batches(np.arange(len(self._rows)), INFERENCE_BATCH * ranks.count()):
            own = self._compute(view, share) if len(share := ranks.own_share(positions)) else {}
            parts = ranks.from_all({name: field.unflatten(0, (self._copies, -1)).cpu() for name, field in own.items()})
            yield positions, {name: torch.cat([part[name] for part in parts if part], 1) for name in parts[0]}

    def _fill(self, view: int, folder: Path) -> None:
        arrays: dict[str, np.memmap] = {}
        peaks: dict[str, float] = {}
        for positions, fields in self._compute_all(ranks.from_first(view)):
            for name, tensor in fields.items():
                if name not in arrays:
                    shape = (self._copies, len(self._rows), *tensor.shape[2:])
                    arrays[name] = new_array(folder / f"{len(arrays)}.npy", np.float32, shape)
                if not math.isfinite(peak := tensor.abs().max().item()):
                    raise KdkitError(f"teacher '{self._teacher.name}' gives {name or 'logits'} that are not finite")
                peaks[name] = max(peaks.get(name, 0.0), peak)
                arrays[name][:, positions] = tensor.numpy()
            self._advance(len(positions))
        files = {name: folder / f"{number}.npy" for number, name in enumerate(arrays)}
        for name in files:
            arrays.pop(name).flush()
            if name != _LOGITS and HALF_RANGE[0] <= peaks[name] <= HALF_RANGE[1]:
                files[name] = _halve(files[name])
        write_json(folder / "fields.json", {name: file.name for name, file in files.items()})

    def _recheck(self, view: int, folder: Path) -> bool:
        # Unseeded on purpose: each run looks at other rows, and nothing that is trained depends on which.
        positions = np.random.default_rng().permutation(len(self._rows))[:ROWS_RECHECKED]
        hardware = self._teacher.hardware
        stored = fields_of(StoredOutputs([folder], self._teacher.reads).rows(0, positions, hardware.device))
        return all(
            (stored[name] - fresh).norm() <= TOLERANCE[hardware.precision] * fresh.norm()
            for name, fresh in self._compute(view, positions).items()
        )


def fields_of(output: Output) -> dict[str, torch.Tensor]:
    return output.features | ({} if output.logits is None else {_LOGITS: output.logits})


def _halve(file: Path) -> Path:
    half, full = file.with_suffix(".half.npy"), np.load(file, mmap_mode="r")
    halved = new_array(half, np.float16, full.shape)
    halved[:] = full
    halved.flush()
    del full  # Windows cannot delete a mapped file
    file.unlink()
    return half
