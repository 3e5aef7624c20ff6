"""How alike a batch's embeddings are to each other."""

import torch
from torch import Tensor
from torch.nn import functional as F

import kdkit


def similarities(embeddings: Tensor) -> Tensor:
    """[batch, batch - 1]: each one's cosine with all the others. Masking the diagonal instead could make a KL NaN."""
    count, unit = len(embeddings), F.normalize(embeddings)
    return (unit @ unit.T).flatten()[1:].view(count - 1, count + 1)[:, :-1].reshape(count, count - 1)


def nt_xent(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Each view must pick out the other view of its own sample."""
    own = torch.arange(len(first), device=first.device)
    partner = torch.cat([own + len(first) - 1, own])  # in rows without their diagonal
    return F.cross_entropy(similarities(torch.cat([first, second])) / temperature, partner)


def final_embedding(output: kdkit.Output) -> Tensor:
    """A teacher without a projection head is compared by its pooled features."""
    return output.features["pooled"] if output.logits is None else output.logits
