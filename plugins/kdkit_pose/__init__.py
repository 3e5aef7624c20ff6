"""Pose estimation: COCO, YOLO and MPII data, heatmaps, the stacked hourglass, and OKDHP."""

import kdkit


@kdkit.hookimpl
def kdkit_data_sources() -> list[type[kdkit.DataSource]]:
    from kdkit_pose.poses import Poses
    from kdkit_pose.synthetic import SyntheticPoses

    return [Poses, SyntheticPoses]


@kdkit.hookimpl
def kdkit_tasks() -> list[type[kdkit.Task]]:
    from kdkit_pose.heatmaps import Heatmaps

    return [Heatmaps]


@kdkit.hookimpl
def kdkit_teachers() -> list[type[kdkit.Teacher]]:
    from kdkit_pose.hourglass import Hourglass, HourglassBranch

    return [Hourglass, HourglassBranch]


@kdkit.hookimpl
def kdkit_students() -> list[type[kdkit.Student]]:
    from kdkit_pose.hourglass import Hourglass

    return [Hourglass]


@kdkit.hookimpl
def kdkit_logit_strategies() -> list[type[kdkit.LogitStrategy]]:
    from kdkit_pose.okdhp import Okdhp

    return [Okdhp]
