"""Every hook that a plugin can implement."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from kdkit import (
        DataSource,
        Deployer,
        FeatureStrategy,
        Finding,
        Head,
        LogitStrategy,
        RunRecord,
        Section,
        Student,
        Task,
        Teacher,
    )

hookimpl = pluggy.HookimplMarker("kdkit")
hookspec = pluggy.HookspecMarker("kdkit")


@dataclass(frozen=True)
class Event:
    """Something that happened in a run: `run_started`, `epoch`, `stage_finished` or `run_finished`."""

    kind: str
    run: Path
    values: dict[str, Any]


# A hook specification is a signature alone.
# mypy: disable-error-code="empty-body"


@hookspec
def kdkit_teachers() -> list[type[Teacher]]:
    """Models for a recipe's `teachers`."""


@hookspec
def kdkit_students() -> list[type[Student]]:
    """Models for a recipe's `student`."""


@hookspec
def kdkit_logit_strategies() -> list[type[LogitStrategy]]:
    """Losses on predictions, for a recipe's `logits`."""


@hookspec
def kdkit_feature_strategies() -> list[type[FeatureStrategy]]:
    """Losses on features, for a recipe's `features`."""


@hookspec
def kdkit_deployers() -> list[type[Deployer]]:
    """Runtimes for a recipe's `deploy`."""


@hookspec
def kdkit_data_sources() -> list[type[DataSource]]:
    """Readers for a recipe's `data`."""


@hookspec
def kdkit_tasks() -> list[type[Task]]:
    """Supervised losses and metrics, for a recipe's `task`."""


@hookspec
def kdkit_heads() -> list[type[Head]]:
    """Final layers for any model's `head`."""


@hookspec
def kdkit_commands() -> list[Callable[..., None]]:
    """Typer-style functions, or named Typer apps, as `kdkit` commands. Asked for only if one is not built in."""


@hookspec
def kdkit_report_sections(run: RunRecord) -> Iterable[Section]:
    """More for a run's page."""


@hookspec
def kdkit_diagnoses(run: RunRecord) -> Iterable[Finding]:
    """Symptoms in a finished run, each with the recipe key to change."""


@hookspec
def kdkit_event(event: Event) -> None:
    """Watch a run."""
