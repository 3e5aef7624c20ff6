"""Adjacency matrices, each [3, joints, joints]: a joint itself, and two directions along its bones."""

import torch
from torch import Tensor

from kdkit_skeleton.layouts import Layout

SUBSETS = 3


def _child_to_parent(layout: Layout) -> Tensor:
    links = torch.zeros(len(layout.joints), len(layout.joints))
    for parent, child in layout.bones():
        links[child, parent] = 1
    return links


def _normalise_columns(links: Tensor) -> Tensor:
    return links / links.sum(0).clamp_min(1)


def directed_adjacency(layout: Layout) -> Tensor:
    links = _child_to_parent(layout)
    return torch.stack([torch.eye(len(links)), _normalise_columns(links), _normalise_columns(links.T)])


def centred_adjacency(layout: Layout) -> Tensor:
    """ST-GCN's partition by distance from the first joint.

    The official code counts only one hop and treats every other joint as equally far. Its checkpoints depend on that.
    """
    links = _child_to_parent(layout)
    identity = torch.eye(len(links))
    neighbours = _normalise_columns(identity + links + links.T)
    hops = torch.where(neighbours[0] > 0, 1, 2)
    hops[0] = 0
    nearer = hops[:, None] < hops[None, :]
    others = neighbours * (1 - identity)
    return torch.stack([neighbours * identity, others * ~nearer, others * nearer])
