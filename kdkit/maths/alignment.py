"""Makes features of different sizes comparable. All have their channels on axis 1."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from kdkit.errors import KdkitError
from kdkit.maths.layers import Shape

_POOLS: dict[int, Any] = {1: F.adaptive_avg_pool1d, 2: F.adaptive_avg_pool2d, 3: F.adaptive_avg_pool3d}


def as_vector(features: Tensor) -> Tensor:
    """[batch, channels]: the mean over any positions."""
    return features.flatten(2).mean(2) if features.dim() > 2 else features


def common_positions(student: Shape, teacher: Shape) -> Shape:
    """The coarser of two grids, to which both are pooled; none if either side is a vector."""
    if len(student) != len(teacher) and min(len(student), len(teacher)) > 1:
        raise KdkitError(
            f"the student's features {list(student)} and the teacher's {list(teacher)} have positions that cannot be "
            "paired; choose layers of one kind, or `pooled` on either side"
        )
    return tuple(map(min, student[1:], teacher[1:], strict=False))


def pooled_to(features: Tensor, positions: Shape) -> Tensor:
    if not positions:
        return as_vector(features)
    if features.shape[2:] == positions:
        return features
    # Apple's MPS pools only between sizes that divide.
    is_uneven = features.is_mps and any(old % new for old, new in zip(features.shape[2:], positions, strict=True))
    return _POOLS[len(positions)](features.cpu() if is_uneven else features, positions).to(features.device)


class Alignment(nn.Module):
    """Pools both sides to one grid, and projects the student's channels to the teacher's with a trained layer."""

    def __init__(self, student: Shape, teacher: Shape) -> None:
        super().__init__()
        self.positions = common_positions(student, teacher)
        self.projector = nn.Linear(student[0], teacher[0])

    def forward(self, student: Tensor, teacher: Tensor) -> tuple[Tensor, Tensor]:
        projected = self.projector(pooled_to(student, self.positions).movedim(1, -1)).movedim(-1, 1)
        return projected, pooled_to(teacher, self.positions)
