"""Tensors across the processes that share a training step."""

from typing import Any

import torch
from torch import Tensor, distributed


def rank_count() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def gather(tensor: Tensor) -> Tensor:
    """Every rank's rows, in rank order and with gradients. Ranks may hold different numbers of them."""
    return tensor if rank_count() == 1 else _Gather.apply(tensor)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        rank, counts = distributed.get_rank(), torch.zeros(rank_count(), dtype=torch.long, device=tensor.device)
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
