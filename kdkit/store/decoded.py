"""Samples that are slow to decode, such as images: decoded once into the store, or on demand past a disk budget."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from kdkit.errors import KdkitError
from kdkit.files import write_arrays
from kdkit.interfaces.data_source import Workspace
from kdkit.progress import say, track
from kdkit.store.ragged import RaggedArrays

MOST_OF_FREE_DISK = 0.4
_SAMPLED_FOR_SIZE = 50
_DECODED_AT_ONCE = 256


class Decoded:
    def __init__(
        self,
        workspace: Workspace,
        origin: str,
        names: Sequence[str],
        decode: Callable[[int], np.ndarray],
        contents: str | None = None,
        in_any_order: bool = True,
        finish: Callable[[np.ndarray], np.ndarray] | None = None,
        describe: Callable[[np.ndarray], Sequence[float]] = lambda _: (),
    ) -> None:
        """`decode(row)` raises `ValueError` for a bad sample. All are tried now, so that all bad ones are named.

        `finish` makes what is kept, such as a smaller image. `source_digests`, and the `statistics` that `describe`
        gives, are of the sample before that.
        """
        self._finish, self._describe = finish, describe
        self._origin, self._names, self._decode, self._in_any_order = origin, names, decode, in_any_order
        folder = workspace(lambda folder: self._fill(folder, workspace.free_bytes), contents)
        self._kept = RaggedArrays(folder) if (folder / "values.bin").exists() else None
        with np.load(folder / "survey.npz") as survey:
            self.digests, self.shapes = survey["digests"], survey["shapes"]
            self.source_digests, self.statistics = survey["sources"], survey["statistics"]

    def take(self, rows: Iterable[int]) -> list[np.ndarray]:
        if self._kept:
            return [self._kept[row] for row in rows]
        with ThreadPoolExecutor(os.process_cpu_count()) as threads:
            return list(threads.map(lambda row: self._finished(self._decode(row)), rows))

    def _fill(self, folder: Path, free_bytes: int) -> None:
        count, faults, survey = len(self._names), [], defaultdict(list)

        def decoded() -> Iterator[np.ndarray]:
            workers = os.process_cpu_count() if self._in_any_order else 1
            with ThreadPoolExecutor(workers) as threads, track(f"Decoding {self._origin}", count) as advance:
                for start in range(0, count, _DECODED_AT_ONCE):
                    for sample in threads.map(self._attempt, range(start, min(count, start + _DECODED_AT_ONCE))):
                        advance()
                        if isinstance(sample, str):
                            faults.append(sample)
                            continue
                        for key, value in sample[1].items():
                            survey[key].append(value)
                        yield sample[0]

        spread = np.linspace(0, count - 1, min(count, _SAMPLED_FOR_SIZE)).astype(int).tolist()
        needed = count * np.mean([getattr(self._attempt(row)[0], "nbytes", 0) for row in spread])
        if needed <= MOST_OF_FREE_DISK * free_bytes:
            RaggedArrays.write(folder, decoded())
        elif self._in_any_order:
            say(f"Decoded, {self._origin} would take {needed / 1e9:.1f} GB, so it is decoded as it is needed.")
            for _ in decoded():
                pass
        else:
            raise KdkitError(f"{self._origin} is too large to keep decoded, and is compressed; unpack it first")
        if faults:
            raise KdkitError("\n  ".join([f"{self._origin} has files that cannot be read:", *faults]))
        write_arrays(folder / "survey.npz", survey)

    def _finished(self, source: np.ndarray) -> np.ndarray:
        return self._finish(source) if self._finish else source

    def _attempt(self, row: int) -> tuple[np.ndarray, dict[str, Any]] | str:
        """The sample and its line of the survey, or why it cannot be read."""
        try:
            source = np.ascontiguousarray(self._decode(row))
            array = np.ascontiguousarray(self._finished(source))
        except (ValueError, KdkitError) as error:
            return f"{self._names[row]}: {error}"
        digests = {"digests": _digest(array), "sources": _digest(source)}
        return array, digests | {"shapes": array.shape, "statistics": self._describe(source)}


def _digest(array: np.ndarray) -> bytes:
    return hashlib.sha256(array.data).digest()[:16]
