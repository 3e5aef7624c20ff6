"""Tasks and heads that are tied to no kind of data."""

from __future__ import annotations

import kdkit


@kdkit.hookimpl
def kdkit_tasks() -> list[type[kdkit.Task]]:
    from kdkit_general.classification import Classification

    return [Classification]


@kdkit.hookimpl
def kdkit_heads() -> list[type[kdkit.Head]]:
    from kdkit_general.heads import LinearHead, MLPHead

    return [LinearHead, MLPHead]
