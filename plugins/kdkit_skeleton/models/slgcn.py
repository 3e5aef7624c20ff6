"""SL-GCN (Jiang et al., CVPR Workshops 2021)."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from kdkit_skeleton.models import gcn
from kdkit_skeleton.models.drop_graph import DropGraph
from kdkit_skeleton.models.graphs import SUBSETS, directed_adjacency

FIRST_DROPPING_BLOCK = 7
DROP_RAMP = 0.4  # the share of training over which DropGraph reaches its full rate: 100 of the official 250 epochs


class GroupGraphs(nn.Module):
    """A graph convolution with one learned graph for each of 16 groups of channels."""

    def __init__(self, plan: gcn.BlockPlan, adjacency: Tensor) -> None:
        super().__init__()
        wide = SUBSETS * plan.outputs
        self.DecoupleA = nn.Parameter(adjacency[:, None].repeat(1, gcn.CHANNEL_GROUPS, 1, 1))
        self.Linear_weight = nn.Parameter(torch.randn(plan.inputs, wide) * math.sqrt(0.5 / wide))
        self.Linear_bias = nn.Parameter(torch.full((1, wide, 1, 1), 1e-6))
        self.bn0 = nn.BatchNorm2d(wide)
        self.bn = gcn.quiet_norm(plan.outputs)
        self.down = gcn.graph_shortcut(plan)
        self.graphs_learn = True

    def forward(self, x: Tensor) -> Tensor:
        batch, _, frames, joints = x.shape
        values = self.bn0(F.conv2d(x, self.Linear_weight.T[:, :, None, None], self.Linear_bias.flatten()))
        graphs = self.DecoupleA if self.graphs_learn else self.DecoupleA.detach()
        graphs = graphs / (graphs.sum(2, keepdim=True) + 0.001)
        # Channel c belongs to group c mod 16. Each group is one product over (joint, subset).
        values = values.permute(0, 2, 3, 1).reshape(batch * frames, joints * SUBSETS, -1, gcn.CHANNEL_GROUPS)
        sources = values.permute(3, 0, 2, 1).reshape(gcn.CHANNEL_GROUPS, -1, joints * SUBSETS)
        mixed = sources @ graphs.permute(1, 2, 0, 3).flatten(1, 2)
        mixed = mixed.reshape(gcn.CHANNEL_GROUPS, batch, frames, -1, joints).permute(1, 2, 4, 3, 0).flatten(3)
        return torch.relu_(self.bn(mixed.permute(0, 3, 1, 2)) + self.down(x))


class Block(nn.Module):
    def __init__(self, plan: gcn.BlockPlan, adjacency: Tensor) -> None:
        super().__init__()
        channels, reach = plan.outputs, (adjacency.shape[1] - 1) // 2
        self.gcn1 = GroupGraphs(plan, adjacency)
        self.tcn1 = gcn.conv_bn(gcn.temporal(channels, 9, plan.stride))
        self.residual = gcn.residual(plan)
        self.conv_sa = nn.Conv1d(channels, 1, 2 * reach + 1, padding=reach)
        self.conv_ta = nn.Conv1d(channels, 1, 9, padding=4)
        self.fc1c = nn.Linear(channels, channels // 2)
        self.fc2c = nn.Linear(channels // 2, channels)
        self.drop = DropGraph(adjacency) if plan.number >= FIRST_DROPPING_BLOCK else nn.Identity()
        for layer in (self.conv_sa, self.conv_ta, self.fc1c, self.fc2c):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)
        nn.init.xavier_normal_(self.conv_sa.weight)
        nn.init.kaiming_normal_(self.fc1c.weight)

    def forward(self, x: Tensor) -> Tensor:
        y = self.drop(self.tcn1(self._attend(self.gcn1(x))))
        return torch.relu(y if self.residual is None else y + self.drop(self.residual(x)))

    def _attend(self, x: Tensor) -> Tensor:
        """Gate the joints, then the frames, then the channels, each on what the last gate left."""
        x = x.permute(0, 2, 3, 1)  # reductions are quickest in the order that memory has
        x = x * (1 + torch.sigmoid(self.conv_sa(x.mean(1).transpose(1, 2))))[..., None]
        by_frame = x.mean(2)
        frames = 1 + torch.sigmoid(self.conv_ta(by_frame.transpose(1, 2))).transpose(1, 2)
        channels = 1 + torch.sigmoid(self.fc2c(torch.relu(self.fc1c((by_frame * frames).mean(1)))))
        return (x * (frames * channels[:, None])[:, :, None]).permute(0, 3, 1, 2)


class SLGCN(gcn.GraphModel):
    """SL-GCN: decoupled graphs, three attentions and DropGraph."""

    name = "slgcn"

    class Options(gcn.GraphModel.Options):
        drop_graph: Annotated[float, Field(ge=0, lt=1)] = 0.1
        """The share of joints and of frames that DropGraph drops, once it has ramped up."""

    def build(self) -> nn.Module:
        network, adjacency = gcn.NumberedBlocks(*self.frame_arguments()), directed_adjacency(self.layout)
        network.assemble([Block(plan, adjacency) for plan in network.plan], len(self.data.classes))
        return network

    def start_epoch(self, epoch: int, epochs: int) -> None:
        for layer in self.modules():
            if isinstance(layer, DropGraph):
                layer.rate = self.options.drop_graph * min(1.0, epoch / (DROP_RAMP * epochs))
            elif isinstance(layer, GroupGraphs):
                layer.graphs_learn = epoch > 0

    def adapt_checkpoint(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        # Only the official model saves these constants, and it learned on its own feeder's pixels.
        if any(key.endswith(".eyes") for key in weights):
            self.rendering = self.origin["rendering"] = self.data.rendering_for({"units": "sam_slr"})
            self.module.streams = self.input_streams()
        return {key: value for key, value in weights.items() if not key.endswith((".eyes", ".A"))}
