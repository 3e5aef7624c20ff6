"""Learning without labels: SimCLR, SEED and MLCKD."""

import kdkit


@kdkit.hookimpl
def kdkit_tasks() -> list[type[kdkit.Task]]:
    from kdkit_contrastive.task import Contrastive

    return [Contrastive]


@kdkit.hookimpl
def kdkit_heads() -> list[type[kdkit.Head]]:
    from kdkit_contrastive.head import Projection

    return [Projection]


@kdkit.hookimpl
def kdkit_feature_strategies() -> list[type[kdkit.FeatureStrategy]]:
    from kdkit_contrastive.mlckd import Mlckd
    from kdkit_contrastive.seed import Seed

    return [Mlckd, Seed]
