"""MAG-KD's "features gated too" ablation."""

from typing import Any

import kdkit
from kdkit_strategies.gate import Gate, GateOptions
from kdkit_strategies.projectors import Projectors, pooled_features, teacher_widths


class Gated(kdkit.FeatureStrategy):
    """As `static_average`, but a mask and a gate of its own weigh the teachers on each sample."""

    name = "gated"
    Options = GateOptions

    def __init__(self, options: Any, shapes: kdkit.Shapes) -> None:
        super().__init__(options, shapes)
        if silent := [name for name, shape in shapes.teachers.items() if shape.logits is None]:
            raise kdkit.KdkitError(f"`gated` reads every teacher's logits, and '{silent[0]}' gives features only")
        if bare := set(shapes.teachers) - set(shapes.feature_teachers):
            raise kdkit.KdkitError(f"`gated` reads every teacher's features, and '{min(bare)}' gives logits only")
        self.projectors = Projectors(shapes.student, teacher_widths(shapes).values())
        self.gate = Gate(self.options, shapes)

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        gating, errors = self.gate(step), self.projectors(step.student, pooled_features(step).values())
        loss = kdkit.weighted_loss(list(step.teachers), gating.weights, errors)
        return gating.regularised(loss, errors, self.options.gate_regulariser)
