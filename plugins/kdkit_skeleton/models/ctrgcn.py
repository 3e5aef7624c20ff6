"""CTR-GCN (Chen et al., ICCV 2021) and TD-GCN (Liu et al., IEEE TMM 2024), which adds a graph for each frame."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from kdkit_skeleton.models import gcn
from kdkit_skeleton.models.graphs import SUBSETS, directed_adjacency


class ChannelGraphs(nn.Module):
    """CTR-GCN's graph convolution: each channel of each clip refines the shared graph in its own way."""

    compares_two_projections: ClassVar[bool] = True

    def __init__(self, plan: gcn.BlockPlan, adjacency: Tensor) -> None:
        super().__init__()
        relations = 8 if plan.number == 1 else plan.inputs // 8
        sizes = {
            "conv1": (plan.inputs, relations),
            **({"conv2": (plan.inputs, relations)} if self.compares_two_projections else {}),
            "conv3": (plan.inputs, plan.outputs),
            "conv4": (relations, plan.outputs),
        }
        self.convs = nn.ModuleList(
            nn.ModuleDict({name: gcn.Pointwise(*size) for name, size in sizes.items()}) for _ in range(SUBSETS)
        )
        self.PA = nn.Parameter(adjacency.clone())
        self.alpha = nn.Parameter(torch.zeros(1))
        self.bn = gcn.quiet_norm(plan.outputs)
        self.down = gcn.graph_shortcut(plan)

    def forward(self, x: Tensor) -> Tensor:
        # The products below are batched over channels, so they want channels first in memory.
        values = self._project("conv3", x).contiguous().unflatten(1, (SUBSETS, -1))
        mixed = gcn.channels_last(self.mix(values, self._graphs(x)))
        return torch.relu_(self.bn(mixed) + self.down(x))

    def mix(self, values: Tensor, graphs: Tensor) -> Tensor:
        """[batch, subsets, channels, frames, joints] to [batch, channels, frames, joints]."""
        return add_subsets(values @ graphs)

    def _stacked(self, name: str) -> tuple[Tensor, Tensor]:
        convs = [subset.get_submodule(name) for subset in self.convs]
        return torch.cat([conv.weight for conv in convs]), torch.cat([conv.bias for conv in convs])  # type: ignore[misc]

    def _project(self, name: str, x: Tensor) -> Tensor:
        """The three subsets' convolutions as one."""
        return nn.functional.conv2d(x, *self._stacked(name))

    def _graphs(self, x: Tensor) -> Tensor:
        """[batch, subsets, channels, source joint, target joint]."""
        batch, joints = x.shape[0], x.shape[3]
        # The mean over time commutes with a 1x1 convolution, and is far cheaper taken first.
        still = x.mean(2, keepdim=True)
        targets = self._project("conv1", still).contiguous()
        sources = self._project("conv2", still).contiguous() if self.compares_two_projections else targets
        relations = torch.tanh(targets - sources.transpose(2, 3)).reshape(batch, SUBSETS, -1, joints * joints)
        # The bias and the shared graph join the product as two more rows, which saves two passes over its result.
        shared = self.PA.transpose(1, 2).reshape(SUBSETS, 1, -1)
        constants = torch.cat([torch.ones_like(shared), shared], dim=1).to(relations.dtype)
        rows = torch.cat([relations, constants.expand(batch, -1, -1, -1)], dim=2)
        weight, bias = self._stacked("conv4")
        bias = bias[:, None]
        mixing = torch.cat([self.alpha * weight.flatten(1), self.alpha * bias, torch.ones_like(bias)], dim=1)
        return (mixing.unflatten(0, (SUBSETS, -1)) @ rows).unflatten(3, (joints, joints))


class ChannelAndFrameGraphs(ChannelGraphs):
    """TD-GCN's graph convolution."""

    compares_two_projections = False

    def __init__(self, plan: gcn.BlockPlan, adjacency: Tensor) -> None:
        super().__init__(plan, adjacency)
        self.beta = nn.Parameter(torch.tensor(0.5))
        self.gamma = nn.Parameter(torch.tensor(0.1))

    def mix(self, values: Tensor, graphs: Tensor) -> Tensor:
        by_frame = values.permute(0, 3, 1, 4, 2).contiguous()  # [batch, frames, subsets, joints, channels]
        levels = by_frame.mean(4)
        frame_graphs = torch.tanh(levels.transpose(2, 3)[..., None] - levels[:, :, None]).flatten(3)
        per_frame = (frame_graphs @ by_frame.flatten(2, 3)).permute(0, 3, 1, 2)
        return self.gamma * per_frame + self.beta * super().mix(values, graphs)


def add_subsets(values: Tensor) -> Tensor:
    first, second, third = values.unbind(1)
    return first + second + third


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
