"""Distil several large teachers into one small student, and prove it on an edge runtime.

Everything public is named here. Names load on first use, so `import kdkit` does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kdkit.arrays import read_npz as read_npz
    from kdkit.class_lists import classes_in_json as classes_in_json
    from kdkit.class_lists import numbered_classes as numbered_classes
    from kdkit.class_lists import read_class_list as read_class_list
    from kdkit.class_lists import read_names as read_names
    from kdkit.deployment.export import Export as Export
    from kdkit.deployment.made_up import made_up_image as made_up_image
    from kdkit.edge.images import IMAGE_EXTENSIONS as IMAGE_EXTENSIONS
    from kdkit.edge.images import as_rgb as as_rgb
    from kdkit.edge.images import decode_image as decode_image
    from kdkit.edge.images import read_pixels as read_pixels
    from kdkit.edge.manifest import BundleError as BundleError
    from kdkit.edge.predictor import Predictor as Predictor
    from kdkit.errors import KdkitError as KdkitError
    from kdkit.errors import blaming as blaming
    from kdkit.errors import first_few as first_few
    from kdkit.errors import import_extra as import_extra
    from kdkit.errors import nearest as nearest
    from kdkit.errors import suggest as suggest
    from kdkit.file_trees import FileTree as FileTree
    from kdkit.file_trees import is_archive as is_archive
    from kdkit.files import replacing as replacing
    from kdkit.hooks import Event as Event
    from kdkit.hooks import hookimpl as hookimpl
    from kdkit.idle_options import refuse_idle_option as refuse_idle_option
    from kdkit.interfaces.component import Edge as Edge
    from kdkit.interfaces.component import Options as Options
    from kdkit.interfaces.data_source import DataSource as DataSource
    from kdkit.interfaces.data_source import Samples as Samples
    from kdkit.interfaces.data_source import Workspace as Workspace
    from kdkit.interfaces.deployer import Conversion as Conversion
    from kdkit.interfaces.deployer import Deployer as Deployer
    from kdkit.interfaces.deployer import Requirement as Requirement
    from kdkit.interfaces.factory import Factory as Factory
    from kdkit.interfaces.networks import Architecture as Architecture
    from kdkit.interfaces.networks import Head as Head
    from kdkit.interfaces.networks import Student as Student
    from kdkit.interfaces.networks import Teacher as Teacher
    from kdkit.interfaces.strategies import FeatureStrategy as FeatureStrategy
    from kdkit.interfaces.strategies import LogitStrategy as LogitStrategy
    from kdkit.interfaces.strategies import TeacherWeighting as TeacherWeighting
    from kdkit.interfaces.strategies import mean_over_teachers as mean_over_teachers
    from kdkit.interfaces.strategies import weighted_loss as weighted_loss
    from kdkit.interfaces.task import Task as Task
    from kdkit.interfaces.values import Batch as Batch
    from kdkit.interfaces.values import DataSpec as DataSpec
    from kdkit.interfaces.values import Loss as Loss
    from kdkit.interfaces.values import Mix as Mix
    from kdkit.interfaces.values import Output as Output
    from kdkit.interfaces.values import OutputShape as OutputShape
    from kdkit.interfaces.values import Shapes as Shapes
    from kdkit.interfaces.values import Step as Step
    from kdkit.maths.alignment import Alignment as Alignment
    from kdkit.maths.alignment import as_vector as as_vector
    from kdkit.maths.alignment import common_positions as common_positions
    from kdkit.maths.alignment import pooled_to as pooled_to
    from kdkit.maths.divergences import soft_kl as soft_kl
    from kdkit.maths.draws import Draws as Draws
    from kdkit.maths.probabilities import are_distributions as are_distributions
    from kdkit.maths.probabilities import as_logits as as_logits
    from kdkit.maths.ranks import gather as gather
    from kdkit.maths.thresholds import rejection_threshold as rejection_threshold
    from kdkit.maths.transfer import Rows as Rows
    from kdkit.maths.transfer import to_device as to_device
    from kdkit.pipeline.check import check as check
    from kdkit.pipeline.components import build_model as build_model
    from kdkit.pipeline.components import build_strategy as build_strategy
    from kdkit.pipeline.components import build_task as build_task
    from kdkit.pipeline.components import open_data as open_data
    from kdkit.pipeline.components import parse_options as parse_options
    from kdkit.pipeline.distill import distill as distill
    from kdkit.pipeline.finished import deploy as deploy
    from kdkit.pipeline.finished import evaluate as evaluate
    from kdkit.pipeline.finished import load as load
    from kdkit.pipeline.flow import run as run
    from kdkit.pipeline.saved import SavedRun as SavedRun
    from kdkit.pipeline.scoring import Exam as Exam
    from kdkit.pixel_scale import DecodedImages as DecodedImages
    from kdkit.pixel_scale import PixelOptions as PixelOptions
    from kdkit.progress import say as say
    from kdkit.progress import track as track
    from kdkit.progress import warn_once as warn_once
    from kdkit.report.parts import Chart as Chart
    from kdkit.report.parts import Finding as Finding
    from kdkit.report.parts import Grid as Grid
    from kdkit.report.parts import Section as Section
    from kdkit.report.record import RunRecord as RunRecord
    from kdkit.report.writing import write_report as write_report
    from kdkit.store.contents import files_digest as files_digest
    from kdkit.store.decoded import Decoded as Decoded
    from kdkit.store.entries import Store as Store
    from kdkit.store.ragged import RaggedArrays as RaggedArrays
    from kdkit.sweeps.running import sweep as sweep
    from kdkit.targets import encode_targets as encode_targets
    from kdkit.targets import in_natural_order as in_natural_order
    from kdkit.text_tables import FILE_COLUMNS as FILE_COLUMNS
    from kdkit.text_tables import LABEL_COLUMNS as LABEL_COLUMNS
    from kdkit.text_tables import SPLIT_COLUMNS as SPLIT_COLUMNS
    from kdkit.text_tables import Table as Table
    from kdkit.text_tables import as_label as as_label
    from kdkit.text_tables import as_whole_number as as_whole_number
    from kdkit.text_tables import plain_name as plain_name
    from kdkit.text_tables import read_table as read_table
    from kdkit.text_tables import several_labels as several_labels
    from kdkit.text_tables import spelt_alike as spelt_alike
    from kdkit.text_tables import split_in_name as split_in_name
    from kdkit.text_tables import split_named as split_named
    from kdkit.weights import digest_weights as digest_weights

__version__ = "0.1.0"

_EXPORTS = {
    "arrays": ["read_npz"],
    "class_lists": ["classes_in_json", "numbered_classes", "read_class_list", "read_names"],
    "deployment.export": ["Export"],
    "deployment.made_up": ["made_up_image"],
    "edge.images": ["IMAGE_EXTENSIONS", "as_rgb", "decode_image", "read_pixels"],
    "edge.manifest": ["BundleError"],
    "edge.predictor": ["Predictor"],
    "errors": ["KdkitError", "blaming", "first_few", "import_extra", "nearest", "suggest"],
    "file_trees": ["FileTree", "is_archive"],
    "files": ["replacing"],
    "hooks": ["Event", "hookimpl"],
    "idle_options": ["refuse_idle_option"],
    "interfaces.component": ["Edge", "Options"],
    "interfaces.data_source": ["DataSource", "Samples", "Workspace"],
    "interfaces.deployer": ["Conversion", "Deployer", "Requirement"],
    "interfaces.factory": ["Factory"],
    "interfaces.networks": ["Architecture", "Head", "Student", "Teacher"],
    "interfaces.strategies": [
        "FeatureStrategy",
        "LogitStrategy",
        "TeacherWeighting",
        "mean_over_teachers",
        "weighted_loss",
    ],
    "interfaces.task": ["Task"],
    "interfaces.values": ["Batch", "DataSpec", "Loss", "Mix", "Output", "OutputShape", "Shapes", "Step"],
    "maths.alignment": ["Alignment", "as_vector", "common_positions", "pooled_to"],
    "maths.divergences": ["soft_kl"],
    "maths.draws": ["Draws"],
    "maths.probabilities": ["are_distributions", "as_logits"],
    "maths.ranks": ["gather"],
    "maths.thresholds": ["rejection_threshold"],
    "maths.transfer": ["Rows", "to_device"],
    "pipeline.check": ["check"],
    "pipeline.components": ["build_model", "build_strategy", "build_task", "open_data", "parse_options"],
    "pipeline.distill": ["distill"],
    "pipeline.finished": ["deploy", "evaluate", "load"],
    "pipeline.flow": ["run"],
    "pipeline.saved": ["SavedRun"],
    "pipeline.scoring": ["Exam"],
    "pixel_scale": ["DecodedImages", "PixelOptions"],
    "progress": ["say", "track", "warn_once"],
    "report.parts": ["Chart", "Finding", "Grid", "Section"],
    "report.record": ["RunRecord"],
    "report.writing": ["write_report"],
    "store.contents": ["files_digest"],
    "store.decoded": ["Decoded"],
    "store.entries": ["Store"],
    "store.ragged": ["RaggedArrays"],
    "sweeps.running": ["sweep"],
    "targets": ["encode_targets", "in_natural_order"],
    "text_tables": [
        "FILE_COLUMNS",
        "LABEL_COLUMNS",
        "SPLIT_COLUMNS",
        "Table",
        "as_label",
        "as_whole_number",
        "plain_name",
        "read_table",
        "several_labels",
        "spelt_alike",
        "split_in_name",
        "split_named",
    ],
    "weights": ["digest_weights"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kdkit' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"kdkit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOMES)
