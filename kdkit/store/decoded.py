"""Samples that are slow to decode, such as images: decoded once into the store, or on demand past a disk budget."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from kdkit.errors import KdkitError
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
    ) -> None:
        """`decode(row)` raises `ValueError` for a bad sample. All are tried now, so that all bad ones are named."""
        self._origin, self._names, self._decode, self._in_any_order = origin, names, decode, in_any_order
        folder = workspace(lambda folder: self._fill(folder, workspace.free_bytes), contents)
        self._kept = RaggedArrays(folder) if (folder / "values.bin").exists() else None
        with np.load(folder / "survey.npz") as survey:
            self.digests, self.shapes = survey["digests"], survey["shapes"]

    def take(self, rows: Iterable[int]) -> list[np.ndarray]:
        if self._kept:
            return [self._kept[row] for row in rows]
        with ThreadPoolExecutor(os.process_cpu_count()) as threads:
            return list(threads.map(self._decode, rows))

    def _fill(self, folder: Path, free_bytes: int) -> None:
        count, digests, shapes, faults = len(self._names), [], [], []

        def decoded() -> Iterator[np.ndarray]:
            workers = os.process_cpu_count() if self._in_any_order else 1
            with ThreadPoolExecutor(workers) as threads, track(f"Decoding {self._origin}", count) as advance:
                for start in range(0, count, _DECODED_AT_ONCE):
                    for array in threads.map(self._attempt, range(start, min(count, start + _DECODED_AT_ONCE))):
                        advance()
                        if isinstance(array, str):
                            faults.append(array)
                            continue
                        digests.append(hashlib.sha256(array.data).digest()[:16])
                        shapes.append(array.shape)
                        yield array

        spread = np.linspace(0, count - 1, min(count, _SAMPLED_FOR_SIZE)).astype(int).tolist()
        needed = count * np.mean([getattr(self._attempt(row), "nbytes", 0) for row in spread])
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
        np.savez(folder / "survey.npz", digests=np.array(digests, "S16"), shapes=np.array(shapes))

    def _attempt(self, row: int) -> np.ndarray | str:
        try:
            return np.ascontiguousarray(self._decode(row))
        except (ValueError, KdkitError) as error:
            return f"{self._names[row]}: {error}"
