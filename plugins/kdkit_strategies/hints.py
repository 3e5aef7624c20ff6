"""Strategies that compare features position by position."""

from typing import Any, Literal

from torch import Tensor, nn
from torch.nn import functional as F

import kdkit
from kdkit_strategies.layer_pairs import LayerStrategy


class FitNet(LayerStrategy):
    """FitNet: mean squared error after a trained projection. By default at the last stage but one."""

    name = "fitnet"

    def __init__(self, options: Any, shapes: kdkit.Shapes) -> None:
        super().__init__(options, shapes)
        self.alignments = nn.ModuleList(kdkit.Alignment(pair.student_shape, pair.teacher_shape) for pair in self.pairs)

    def usual_layers(self, stages: list[str]) -> list[str]:
        return stages[-2:][:1]

    def distance(self, number: int, student: Tensor, teacher: Tensor, step: kdkit.Step) -> Tensor:
        return F.mse_loss(*self.alignments[number](student, teacher))


class AttentionTransfer(LayerStrategy):
    """Attention transfer: both models should be most active in the same places. By default at the last three stages."""

    name = "attention"
    default_weight = 1000.0

    class Options(LayerStrategy.Options):
        form: Literal["code", "paper"] = "code"
        """The mean squared difference of its authors' code, or the paper's L2 distance; give that `weight: 1`."""

    def __init__(self, options: Any, shapes: kdkit.Shapes) -> None:
        super().__init__(options, shapes)
        self.positions = [kdkit.common_positions(pair.student_shape, pair.teacher_shape) for pair in self.pairs]
        for pair, positions in zip(self.pairs, self.positions, strict=True):
            if not positions:
                raise kdkit.KdkitError(
                    f"attention needs positions on both sides, but the student's {pair.student_layer} is "
                    f"{list(pair.student_shape)} and {pair.teacher}'s {pair.teacher_layer} {list(pair.teacher_shape)}"
                )

    def usual_layers(self, stages: list[str]) -> list[str]:
        return stages[-3:]

    def distance(self, number: int, student: Tensor, teacher: Tensor, step: kdkit.Step) -> Tensor:
        ours, theirs = (
            F.normalize(kdkit.pooled_to(features, self.positions[number]).square().mean(1).flatten(1))
            for features in (student, teacher)
        )
        return F.mse_loss(ours, theirs) if self.options.form == "code" else (ours - theirs).norm(dim=1).mean()
