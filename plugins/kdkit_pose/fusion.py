"""How much each branch counts for each joint, judged from the stem's output."""

import torch
from torch import Tensor, nn

KERNELS = (3, 5, 7)


class FeatureAggregation(nn.Module):
    """OKDHP's FAU. Its code adds the paths up; its paper joins them, with one more that only pools."""

    def __init__(self, width: int, branches: int, joints: int, as_in_paper: bool) -> None:
        super().__init__()
        self.as_in_paper = as_in_paper
        self.paths = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, k, 1, k // 2), nn.BatchNorm2d(width), nn.ReLU(inplace=True))
            for k in KERNELS
        ).to(memory_format=torch.channels_last)
        self.reduce = nn.Linear(width * (len(KERNELS) + 1) if as_in_paper else width, width // 4)
        self.scores = nn.Linear(width // 4, branches * joints)

    def forward(self, stem: Tensor) -> Tensor:
        pooled = [path(stem).mean((2, 3)) for path in self.paths]
        joined = torch.cat([*pooled, stem.mean((2, 3))], 1) if self.as_in_paper else torch.stack(pooled).sum(0)
        return self.scores(self.reduce(joined))


class Gate(nn.Module):
    """The paper's simple gate: one weight for each branch, the same for all joints."""

    def __init__(self, width: int, branches: int) -> None:
        super().__init__()
        self.scores = nn.Linear(width, branches)

    def forward(self, stem: Tensor) -> Tensor:
        return self.scores(stem.mean((2, 3)))
