"""CTR-GCN (Chen et al., ICCV 2021) and TD-GCN (Liu et al., IEEE TMM 2024), which adds a graph for each frame."""

from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from kdkit_skeleton.models import gcn
from kdkit_skeleton.models.graphs import SUBSETS, directed_adjacency


class Subset(nn.Module):
    """One of a graph convolution's three parts, on inputs of [channels, ...].

    With channels outermost each projection is one matrix product, whose result the per-channel graphs read as it lies.
    """

    def __init__(self, plan: gcn.BlockPlan, compares_two_projections: bool) -> None:
        super().__init__()
        relations = 8 if plan.number == 1 else plan.inputs // 8
        self.conv1 = gcn.Pointwise(plan.inputs, relations)
        self.conv2 = gcn.Pointwise(plan.inputs, relations) if compares_two_projections else None
        self.conv3 = gcn.Pointwise(plan.inputs, plan.outputs)
        self.conv4 = gcn.Pointwise(relations, plan.outputs)

    def graphs(self, still: Tensor, shared: Tensor, alpha: Tensor, scale: Tensor | float) -> Tensor:
        """[channels * batch, source joint, target joint], from the mean over time, [inputs, batch, joints]."""
        targets = project(self.conv1, still)
        sources = targets if self.conv2 is None else project(self.conv2, still)
        relations = tanh_of_difference(targets[:, :, None], sources[..., None])
        # The bias and the shared graph join the product as two more rows, which saves two passes over its result.
        constants = torch.stack([torch.ones_like(shared), shared.T]).to(relations.dtype)
        rows = torch.cat([relations, constants[:, None].expand(-1, still.shape[1], -1, -1)])
        assert self.conv4.bias is not None
        weight, bias = self.conv4.weight.flatten(1), self.conv4.bias[:, None]
        mixing = torch.cat([alpha * weight, alpha * bias, torch.ones_like(bias)], dim=1)
        return ((scale * mixing) @ rows.flatten(1)).reshape(-1, *shared.shape)


def project(conv: nn.Conv2d, x: Tensor) -> Tensor:
    assert conv.bias is not None
    return torch.addmm(conv.bias[:, None], conv.weight.flatten(1), x.flatten(1)).reshape(-1, *x.shape[1:])


def tanh_of_difference(one: Tensor, other: Tensor) -> Tensor:
    """By way of the sigmoid, which is several times quicker than PyTorch's tanh on some processors."""
    return 2 * torch.sigmoid_(2 * one - 2 * other) - 1


def sum_of_products(pairs: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """Accumulated in place. Pairs are made one at a time, so that each is still in the cache when it is used."""
    pairs = iter(pairs)
    total = torch.bmm(*next(pairs))
    for left, right in pairs:
        total.baddbmm_(left, right)
    return total


class ChannelGraphs(nn.Module):
    """CTR-GCN's graph convolution: each channel of each clip refines the shared graph in its own way."""

    compares_two_projections: ClassVar[bool] = True

    def __init__(self, plan: gcn.BlockPlan, adjacency: Tensor) -> None:
        super().__init__()
        self.convs: Any = nn.ModuleList(Subset(plan, self.compares_two_projections) for _ in range(SUBSETS))
        self.PA = nn.Parameter(adjacency.clone())
        self.alpha = nn.Parameter(torch.zeros(1))
        self.bn = gcn.quiet_norm(plan.outputs)
        self.down = gcn.graph_shortcut(plan)

    def forward(self, x: Tensor) -> Tensor:
        outermost = x.transpose(0, 1)
        mixed = self.mix(outermost, [project(subset.conv3, outermost) for subset in self.convs])
        return torch.relu_(self.bn(mixed.permute(0, 3, 1, 2)).add_(self.down(x)))

    def mix(self, x: Tensor, values: list[Tensor], scale: Tensor | float = 1.0) -> Tensor:
        """From [channels, batch, frames, joints] to [batch, frames, joints, channels]."""
        # The mean over time commutes with a 1x1 convolution, and is far cheaper taken first.
        still = x.permute(1, 2, 3, 0).mean(1).permute(2, 0, 1)
        mixed = sum_of_products(
            (value.flatten(0, 1), subset.graphs(still, shared, self.alpha, scale))
            for subset, shared, value in zip(self.convs, self.PA, values, strict=True)
        )
        channels = values[0].shape[0]
        return mixed.reshape(channels, -1).T.contiguous().reshape(*x.shape[1:], channels)


class ChannelAndFrameGraphs(ChannelGraphs):
    """TD-GCN's graph convolution."""

    compares_two_projections = False

    def __init__(self, plan: gcn.BlockPlan, adjacency: Tensor) -> None:
        super().__init__(plan, adjacency)
        self.beta = nn.Parameter(torch.tensor(0.5))
        self.gamma = nn.Parameter(torch.tensor(0.1))

    def mix(self, x: Tensor, values: list[Tensor], scale: Tensor | float = 1.0) -> Tensor:
        # Each value's mean over its channels, from the mean of the weights; the bias cancels in the differences.
        means = torch.stack([subset.conv3.weight.flatten(1).mean(0) for subset in self.convs])
        levels = (means @ x.flatten(1)).reshape(SUBSETS, -1, x.shape[3])
        by_frame = sum_of_products(
            (tanh_of_difference(level[..., None], level[:, None]), value.flatten(1, 2).permute(1, 2, 0))
            for level, value in zip(levels, values, strict=True)
        )
        by_channel = super().mix(x, values, self.beta)
        return by_channel + self.gamma * by_frame.view_as(by_channel)


class MultiScaleTime(nn.Module):
    """Two dilated convolutions, a max-pool and a plain path over time, side by side."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        quarter = channels // 4

        def narrowed(*layers: nn.Module) -> nn.Sequential:
            return nn.Sequential(gcn.Pointwise(channels, quarter), nn.BatchNorm2d(quarter), nn.ReLU(True), *layers)

        self.branches = nn.ModuleList(
            [
                *(narrowed(gcn.conv_bn(gcn.temporal(quarter, 5, stride, dilation))) for dilation in (1, 2)),
                narrowed(nn.MaxPool2d((3, 1), (stride, 1), (1, 0)), nn.BatchNorm2d(quarter)),
                nn.Sequential(gcn.Pointwise(channels, quarter, stride), nn.BatchNorm2d(quarter)),
            ]
        )
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                nn.init.normal_(layer.weight, mean=1.0, std=0.02)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], dim=1)


class Block(nn.Module):
    def __init__(self, plan: gcn.BlockPlan, graph_convolution: nn.Module) -> None:
        super().__init__()
        self.gcn1 = graph_convolution
        self.tcn1 = MultiScaleTime(plan.outputs, plan.stride)
        self.residual = gcn.residual(plan)

    def forward(self, x: Tensor) -> Tensor:
        y = self.tcn1(self.gcn1(x))
        return torch.relu_(y if self.residual is None else y + self.residual(x))


class CTRGCN(gcn.GraphModel):
    """CTR-GCN: a graph refined for each channel."""

    name = "ctrgcn"
    graph_convolution: ClassVar[type[ChannelGraphs]] = ChannelGraphs

    def build(self) -> nn.Module:
        network, adjacency = gcn.NumberedBlocks(*self.frame_arguments()), directed_adjacency(self.layout)
        blocks = [Block(plan, self.graph_convolution(plan, adjacency)) for plan in network.plan]
        network.assemble(blocks, len(self.data.classes))
        return network


class TDGCN(CTRGCN):
    """TD-GCN: graphs refined for each channel and for each frame."""

    name = "tdgcn"
    graph_convolution = ChannelAndFrameGraphs

    def adapt_checkpoint(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        # Its action-recognition checkpoints carry a layer that is never called.
        return {key: value for key, value in weights.items() if ".conv2." not in key}
