"""Brings arrays to the training device without making it wait."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

# Arrays are kept on a GPU only while this share of its memory stays free, which leaves training its room.
LEFT_FREE = 0.75


def to_device(values: Any, device: torch.device | str, dtype: torch.dtype | None = None) -> Tensor:
    """A plain copy to a GPU waits for all the work that is queued there; one from pinned memory does not."""
    tensor = torch.as_tensor(values, dtype=dtype)
    if torch.device(device).type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def has_room(device: torch.device, size: int) -> bool:
    if device.type != "cuda":
        return False
    free, total = torch.accelerator.get_memory_info(device)
    return free - size >= LEFT_FREE * total


class Rows:
    """Rows of a large, often memory-mapped array. The whole of it moves to a GPU at first use, if there is room."""

    def __init__(self, array: np.ndarray, axis: int = 0) -> None:
        self._array, self._axis = np.asarray(array), axis
        self._resident: dict[torch.device, Tensor | None] = {}

    def take(self, rows: np.ndarray, device: torch.device) -> Tensor:
        if device not in self._resident:
            fits = has_room(device, self._array.nbytes)
            self._resident[device] = torch.tensor(self._array, device=device) if fits else None
        if (resident := self._resident[device]) is None:
            return to_device(self._array.take(rows, self._axis), device)
        return resident[(slice(None),) * self._axis + (to_device(rows, device),)]

    @property
    def is_resident(self) -> bool:
        return any(copy is not None for copy in self._resident.values())
