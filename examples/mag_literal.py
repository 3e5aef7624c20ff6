"""The loss of MAG-KD's published sample code, for comparison with `mag`. docs/magkd.md says where they differ."""

import kdkit
from kdkit_strategies.mag import Mag


class LiteralMag(Mag):
    """Batch-mean weights times batch-mean KL, with no squared temperature and no regulariser on the gate."""

    name = "mag_literal"

    def forward(self, step: kdkit.Step) -> kdkit.Loss:
        weights, kl = self.weights(step).mean(0), self.divergences(step).mean(0) / self.options.temperature**2
        return kdkit.weighted_loss(step.logit_teachers, weights[None], kl[None])


@kdkit.hookimpl
def kdkit_logit_strategies() -> list[type[kdkit.LogitStrategy]]:
    return [LiteralMag]
