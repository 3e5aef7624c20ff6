"""MAG-KD's strategies, and the classic ones."""

from collections.abc import Iterable

import kdkit


@kdkit.hookimpl
def kdkit_logit_strategies() -> list[type[kdkit.LogitStrategy]]:
    from kdkit_strategies.dist import Dist
    from kdkit_strategies.mag import Mag
    from kdkit_strategies.mutual import Mutual
    from kdkit_strategies.weightings import Aver, CaMkd, Entropy

    return [Aver, CaMkd, Dist, Entropy, Mag, Mutual]


@kdkit.hookimpl
def kdkit_feature_strategies() -> list[type[kdkit.FeatureStrategy]]:
    from kdkit_strategies.gated import Gated
    from kdkit_strategies.hints import AttentionTransfer, FitNet
    from kdkit_strategies.relations import Rkd, SimilarityPreserving
    from kdkit_strategies.static_average import StaticAverage

    return [AttentionTransfer, FitNet, Gated, Rkd, SimilarityPreserving, StaticAverage]


@kdkit.hookimpl
def kdkit_diagnoses(run: kdkit.RunRecord) -> Iterable[kdkit.Finding]:
    from kdkit_strategies.diagnoses import diagnoses

    return diagnoses(run)
