"""Distil several large teachers into one small student, and prove it on an edge runtime.

Everything public is named here. Names load on first use, so `import kdkit` does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kdkit.deployment.export import Export as Export
    from kdkit.edge.manifest import BundleError as BundleError
    from kdkit.edge.predictor import Predictor as Predictor
    from kdkit.errors import KdkitError as KdkitError
    from kdkit.errors import first_few as first_few
    from kdkit.errors import import_extra as import_extra
    from kdkit.hooks import Event as Event
    from kdkit.hooks import hookimpl as hookimpl
    from kdkit.interfaces.component import Edge as Edge
    from kdkit.interfaces.component import Options as Options
    from kdkit.interfaces.data_source import DataSource as DataSource
    from kdkit.interfaces.data_source import Samples as Samples
    from kdkit.interfaces.data_source import Workspace as Workspace
    from kdkit.interfaces.deployer import Conversion as Conversion
    from kdkit.interfaces.deployer import Deployer as Deployer
    from kdkit.interfaces.deployer import Requirement as Requirement
    from kdkit.interfaces.networks import Architecture as Architecture
    from kdkit.interfaces.networks import Head as Head
    from kdkit.interfaces.networks import Student as Student
    from kdkit.interfaces.networks import Teacher as Teacher
    from kdkit.interfaces.strategies import FeatureStrategy as FeatureStrategy
    from kdkit.interfaces.strategies import LogitStrategy as LogitStrategy
    from kdkit.interfaces.strategies import TeacherWeighting as TeacherWeighting
    from kdkit.interfaces.strategies import weighted_loss as weighted_loss
    from kdkit.interfaces.task import Task as Task
    from kdkit.interfaces.values import Batch as Batch
    from kdkit.interfaces.values import DataSpec as DataSpec
    from kdkit.interfaces.values import Loss as Loss
    from kdkit.interfaces.values import Output as Output
    from kdkit.interfaces.values import OutputShape as OutputShape
    from kdkit.interfaces.values import Shapes as Shapes
    from kdkit.interfaces.values import Step as Step
    from kdkit.maths.divergences import soft_kl as soft_kl
    from kdkit.maths.draws import Draws as Draws
    from kdkit.pipeline.check import check as check
    from kdkit.pipeline.finished import deploy as deploy
    from kdkit.pipeline.finished import evaluate as evaluate
    from kdkit.pipeline.finished import load as load
    from kdkit.pipeline.flow import run as run
    from kdkit.pipeline.networks import build_model as build_model
    from kdkit.progress import track as track

__version__ = "0.1.0"

_EXPORTS = {
    "deployment.export": ["Export"],
    "edge.manifest": ["BundleError"],
    "edge.predictor": ["Predictor"],
    "errors": ["KdkitError", "first_few", "import_extra"],
    "hooks": ["Event", "hookimpl"],
    "interfaces.component": ["Edge", "Options"],
    "interfaces.data_source": ["DataSource", "Samples", "Workspace"],
    "interfaces.deployer": ["Conversion", "Deployer", "Requirement"],
    "interfaces.networks": ["Architecture", "Head", "Student", "Teacher"],
    "interfaces.strategies": ["FeatureStrategy", "LogitStrategy", "TeacherWeighting", "weighted_loss"],
    "interfaces.task": ["Task"],
    "interfaces.values": ["Batch", "DataSpec", "Loss", "Output", "OutputShape", "Shapes", "Step"],
    "maths.divergences": ["soft_kl"],
    "maths.draws": ["Draws"],
    "pipeline.check": ["check"],
    "pipeline.finished": ["deploy", "evaluate", "load"],
    "pipeline.flow": ["run"],
    "pipeline.networks": ["build_model"],
    "progress": ["track"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kdkit' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"kdkit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOMES)
