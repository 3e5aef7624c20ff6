"""Mask-guided adaptive gating."""

from typing import Any

from torch import Tensor

import kdkit
from kdkit_strategies.gate import Gate, GateOptions


class Mag(kdkit.TeacherWeighting):
    """MAG-KD: a learned gate weighs the teachers on each sample, and a mask keeps wrong answers out."""

    name = "mag"

    class Options(GateOptions, kdkit.TeacherWeighting.Options):
        pass

    def __init__(self, options: Any, shapes: kdkit.Shapes) -> None:
        super().__init__(options, shapes)
        self.gate = Gate(self.options, shapes)

    def weights(self, step: kdkit.Step) -> Tensor:
        return self.gate(step).weights

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        gating, divergences = self.gate(step), self.divergences(step)
        loss = kdkit.weighted_loss(step.logit_teachers, gating.weights, divergences)
        return gating.regularised(loss, divergences, self.options.gate_regulariser)
