"""Users' own modules, files and datasets, and the tasks and heads that are tied to no kind of data."""

from collections.abc import Iterable

import kdkit


@kdkit.hookimpl
def kdkit_data_sources() -> list[type[kdkit.DataSource]]:
    from kdkit_general.datasets import TorchDataset

    return [TorchDataset]


@kdkit.hookimpl
def kdkit_teachers() -> list[type[kdkit.Teacher]]:
    from kdkit_general.earlier_run import EarlierRun
    from kdkit_general.modules import UserModule
    from kdkit_general.onnx_teacher import OnnxTeacher
    from kdkit_general.saved_scores import SavedScores

    return [EarlierRun, OnnxTeacher, SavedScores, UserModule]


@kdkit.hookimpl
def kdkit_students() -> list[type[kdkit.Student]]:
    from kdkit_general.modules import UserModule

    return [UserModule]


@kdkit.hookimpl
def kdkit_tasks() -> list[type[kdkit.Task]]:
    from kdkit_general.classification import Classification
    from kdkit_general.multilabel import Multilabel
    from kdkit_general.regression import Regression

    return [Classification, Multilabel, Regression]


@kdkit.hookimpl
def kdkit_heads() -> list[type[kdkit.Head]]:
    from kdkit_general.heads import LinearHead, MLPHead

    return [LinearHead, MLPHead]


@kdkit.hookimpl
def kdkit_report_sections(run: kdkit.RunRecord) -> Iterable[kdkit.Section]:
    from kdkit_general.class_report import sections

    return sections(run)


@kdkit.hookimpl
def kdkit_diagnoses(run: kdkit.RunRecord) -> Iterable[kdkit.Finding]:
    from kdkit_general.class_report import diagnoses

    return diagnoses(run)
