"""Keypoint data, graph-network teachers and small students for skeleton sign recognition."""

from typing import Any

import kdkit


@kdkit.hookimpl
def kdkit_data_sources() -> list[type[kdkit.DataSource]]:
    from kdkit_skeleton.continuous.sentences import Sentences
    from kdkit_skeleton.keypoints import Keypoints
    from kdkit_skeleton.synthetic import SyntheticSigns

    return [Keypoints, Sentences, SyntheticSigns]


@kdkit.hookimpl
def kdkit_tasks() -> list[type[kdkit.Task]]:
    from kdkit_skeleton.continuous.task import CTC

    return [CTC]


@kdkit.hookimpl
def kdkit_heads() -> list[type[kdkit.Head]]:
    from kdkit_skeleton.continuous.head import TemporalHead

    return [TemporalHead]


@kdkit.hookimpl
def kdkit_teachers() -> list[type[kdkit.Teacher]]:
    return _architectures()


@kdkit.hookimpl
def kdkit_students() -> list[type[kdkit.Student]]:
    return _architectures()


@kdkit.hookimpl
def kdkit_commands() -> list[Any]:
    from kdkit_skeleton.commands import data

    return [data]


def _architectures() -> list[Any]:
    from kdkit_skeleton.models.ctrgcn import CTRGCN, TDGCN
    from kdkit_skeleton.models.signconv import SignConv
    from kdkit_skeleton.models.slgcn import SLGCN
    from kdkit_skeleton.models.stagcn import STAGCN
    from kdkit_skeleton.models.stgcn import STGCN

    return [STGCN, CTRGCN, SLGCN, TDGCN, STAGCN, SignConv]
