"""MAG-KD's strategies, and its baseline AVER."""

from __future__ import annotations

import kdkit


@kdkit.hookimpl
def kdkit_logit_strategies() -> list[type[kdkit.LogitStrategy]]:
    from kdkit_strategies.aver import Aver
    from kdkit_strategies.mag import Mag

    return [Aver, Mag]


@kdkit.hookimpl
def kdkit_feature_strategies() -> list[type[kdkit.FeatureStrategy]]:
    from kdkit_strategies.gated import Gated
    from kdkit_strategies.static_average import StaticAverage

    return [Gated, StaticAverage]
