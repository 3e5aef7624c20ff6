"""The contract of deployers."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from kdkit.deployment.deploy import Subject, deploy
from kdkit.edge.predictor import Predictor
from kdkit.edge.samples import check
from kdkit.errors import KdkitError
from kdkit.pipeline.components import Block, checked_choice
from kdkit.pipeline.networks import build_network
from kdkit.testing.common import choice_of, opened, require


def check_deployer(component: type, /, data: Block, student: Block, **options: Any) -> None:
    """On a recipe's `data` and `student` blocks: its bundle agrees with PyTorch, and still works once it is moved."""
    choice = choice_of(component, "deploy", {"check_samples": 0, "min_agreement": 0.8, "max_drop": 0.2} | options)
    with opened(data) as (samples, task), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        network = build_network(checked_choice("student", student), samples.spec, 0, None, samples.example)
        try:
            entry = deploy(
                choice, Subject.of(network, task, samples.rendered(network.rendering)), Path(scratch), "made"
            )
        except KdkitError as error:
            raise AssertionError(str(error)) from None
        require(entry["agreement"] is not None, "this machine lacks what it `requires`, and it has no `stand_in`")
        if entry["ran"]:
            moved = shutil.move(Path(scratch, "made"), Path(scratch, "moved"))
            require(check(Predictor(moved))["ok"], "its bundle must work from any folder")
