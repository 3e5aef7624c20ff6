"""Work that several processes share. Outside `sharing`, each function here behaves as if there were one process."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

_SHARING: ContextVar[bool | None] = ContextVar("sharing", default=None)  # None outside a run


@contextmanager
def sharing(now: bool = True) -> Iterator[None]:
    """While it is on, every process of the group must be running the same code."""
    token = _SHARING.set(now)
    try:
        yield
    finally:
        _SHARING.reset(token)


def count() -> int:
    return distributed.get_world_size() if _SHARING.get() else 1


def rank() -> int:
    return distributed.get_rank() if _SHARING.get() else 0


def own_share(rows: np.ndarray) -> np.ndarray:
    """The shares are in rank order and never overlap. One may be empty."""
    return np.array_split(rows, count())[rank()]


def from_all[Value](value: Value) -> list[Value]:
    """Each rank's, in order."""
    values = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values


def from_first(value: Any = None) -> Any:
    values = [value]
    if count() > 1:
        distributed.broadcast_object_list(values)
    return values[0]


def gather(tensor: Tensor) -> Tensor:
    """Every rank's rows, in rank order and with gradients. Ranks may hold different numbers of them."""
    in_users_own_group = _SHARING.get() is None and distributed.is_available() and distributed.is_initialized()
    return _Gather.apply(tensor) if in_users_own_group or count() > 1 else tensor


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        rank = distributed.get_rank()
        counts = torch.zeros(distributed.get_world_size(), dtype=torch.long, device=tensor.device)
        counts[rank] = len(tensor)
        distributed.all_reduce(counts)
        start = int(counts[:rank].sum())
        context.own = slice(start, start + len(tensor))
        joined = tensor.new_zeros(int(counts.sum()), *tensor.shape[1:])
        joined[context.own] = tensor
        distributed.all_reduce(joined)
        return joined

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        total = gradients[0].clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total[context.own]
