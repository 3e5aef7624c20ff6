"""ST-GCN (Yan et al., AAAI 2018)."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from kdkit_skeleton.models import gcn
from kdkit_skeleton.models.base import Dropout
from kdkit_skeleton.models.graphs import SUBSETS, centred_adjacency


class Block(nn.Module):
    def __init__(self, plan: gcn.BlockPlan, dropout: float) -> None:
        super().__init__()
        self.gcn = nn.Sequential(OrderedDict(conv=gcn.Pointwise(plan.inputs, SUBSETS * plan.outputs)))
        self.tcn = nn.Sequential(
            nn.BatchNorm2d(plan.outputs),
            nn.ReLU(inplace=True),
            gcn.temporal(plan.outputs, 9, plan.stride),
            nn.BatchNorm2d(plan.outputs),
            nn.Dropout(dropout if plan.number > 1 else 0.0),
        )
        shortcut = gcn.residual(plan)
        self.residual = nn.Sequential(*shortcut) if isinstance(shortcut, nn.Sequential) else shortcut

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        batch, _, frames, joints = x.shape
        # One product sums over both the subsets and the source joints.
        sources = self.gcn(x).permute(0, 2, 3, 1).reshape(batch, frames, joints * SUBSETS, -1)
        mixed = adjacency.permute(2, 1, 0).reshape(joints, -1) @ sources
        y = self.tcn(gcn.channels_last(mixed.permute(0, 3, 1, 2)))
        return torch.relu(y if self.residual is None else y + self.residual(x))


class STGCNNetwork(gcn.GraphNetwork):
    A: Tensor

    def assemble(self, adjacency: Tensor, dropout: float, classes: int) -> None:
        self.register_buffer("A", adjacency)
        self.st_gcn_networks = nn.ModuleList(Block(plan, dropout) for plan in self.plan)
        self.edge_importance = nn.ParameterList(torch.ones_like(adjacency) for _ in self.plan)
        self.fcn = nn.Linear(self.plan[-1].outputs, classes)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear | nn.BatchNorm1d | nn.BatchNorm2d):
                nn.init.normal_(layer.weight, mean=1.0 if layer.weight.dim() == 1 else 0.0, std=0.02)
        nn.init.zeros_(self.fcn.bias)

    def run_blocks(self, x: Tensor) -> Tensor:
        for block, importance in zip(self.st_gcn_networks, self.edge_importance, strict=True):
            x = block(x, self.A * importance)
        return x

    def classify(self, pooled: Tensor) -> Tensor:
        return self.fcn(pooled)


class STGCN(gcn.GraphModel):
    """ST-GCN: a fixed graph with learned edge weights."""

    name = "stgcn"
    head_layer = "fcn"

    class Options(gcn.GraphModel.Options):
        dropout: Dropout = 0.0
        """After each block but the first."""

    def build(self) -> nn.Module:
        network = STGCNNetwork(*self.frame_arguments())
        network.assemble(centred_adjacency(self.layout), self.options.dropout, len(self.data.classes))
        return network

    def adapt_checkpoint(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        # The official classifier is a 1x1 convolution.
        return {key: value.flatten(1) if key == "fcn.weight" else value for key, value in weights.items()}
