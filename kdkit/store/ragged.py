"""Arrays of different shapes, written once into a folder and memory-mapped from there."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np


class RaggedArrays:
    def __init__(self, folder: Path) -> None:
        with np.load(folder / "index.npz") as index:
            self.shapes, dtype = index["shapes"], index["like"].dtype
        self._ends = np.cumsum(self.shapes.prod(1))
        self._starts = self._ends - self.shapes.prod(1)
        self._values = np.asarray(np.memmap(folder / "values.bin", dtype, "r"))

    @staticmethod
    def write(folder: Path, arrays: Iterable[np.ndarray]) -> None:
        """All of one type and number of axes. Memory holds one at a time."""
        shapes, like = [], np.empty(0)
        with (folder / "values.bin").open("wb") as file:
            for array in arrays:
                file.write(np.ascontiguousarray(array).data)
                shapes.append(array.shape)
                like = np.empty(0, array.dtype)
        np.savez(folder / "index.npz", shapes=np.array(shapes, np.int64), like=like)

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, row: int) -> np.ndarray:
        return self._values[self._starts[row] : self._ends[row]].reshape(self.shapes[row])
