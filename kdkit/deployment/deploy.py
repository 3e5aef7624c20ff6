"""Converts, bundles, loads back, checks and times one deployment. A bundle that fails is not left behind."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from kdkit.deployment.bundle import complete_bundle, write_manifest
from kdkit.deployment.export import Export
from kdkit.deployment.verify import verify
from kdkit.edge.bench import bench
from kdkit.edge.doctor import probe
from kdkit.edge.manifest import BundleError, read_manifest
from kdkit.edge.predictor import Predictor
from kdkit.edge.samples import check
from kdkit.errors import KdkitError, located
from kdkit.interfaces.deployer import Conversion, Deployer
from kdkit.interfaces.networks import Student
from kdkit.interfaces.task import Task
from kdkit.pipeline.data import CPU, Data
from kdkit.pipeline.scoring import Exam
from kdkit.recipe.model import Choice

SECONDS_TIMED = 0.5
TRIAL_SAMPLES = 4
OTHER_LENGTHS = (
    "The student learned on one length, which stays the default. At others the bundle follows PyTorch, but both may "
    "score lower: `kdkit eval RUN data.frames=N` measures it."
)


@dataclass(frozen=True)
class Subject:
    """What is deployed: the module, the task that decodes and checks it, and the data in its rendering."""

    export: Export
    task: Task
    data: Data

    @classmethod
    def of(cls, student: Student, task: Task, data: Data, trial: bool = False) -> Subject:
        exam = Exam(student.to(CPU).eval(), task, data, CPU, None if trial else "the student")
        module, task = task.deployment(student, exam)
        return cls(Export(module, data, TRIAL_SAMPLES if trial else None), task, data)


def try_deployers(choices: list[Choice], student: Student, task: Task, data: Data) -> None:
    """Converts the untrained student, so that what a target cannot run is refused before training."""
    if not choices:
        return
    subject = Subject.of(student, task, data, trial=True)
    for choice in choices:
        with tempfile.TemporaryDirectory() as folder, _blaming(choice):
            conversion = _convert(choice.component(choice.options), subject.export, Path(folder))
            complete_bundle(Path(folder), choice.name, conversion, subject.export, subject.task, data)


def deploy(choice: Choice, subject: Subject, run: Path, path: str) -> dict[str, Any]:
    """Writes the bundle at `run / path`, and gives its entry for `result.json`."""
    folder = run / path
    work = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    try:
        with _blaming(choice):
            figures = _make(choice, subject.export, subject.task, subject.data, work)
        if folder.exists():  # its engines, and whatever the user has put there, stay
            shutil.copytree(work, folder, dirs_exist_ok=True)
        else:
            work.rename(folder)
    finally:
        shutil.rmtree(work, ignore_errors=True)
    return {"use": choice.name, "path": path, **figures, "options": choice.resolved()}


def _convert(deployer: Deployer, export: Export, folder: Path) -> Conversion:
    conversion = deployer.convert(export, folder)
    if export.open_frames and not conversion.frames:
        raise KdkitError("it takes inputs of one length, and this data's samples keep their own")
    if conversion.frames and not export.open_frames:
        return replace(conversion, notes=[*conversion.notes, OTHER_LENGTHS])
    return conversion


def _make(choice: Choice, export: Export, task: Task, data: Data, folder: Path) -> dict[str, Any]:
    deployer: Deployer = choice.component(choice.options)
    conversion = _convert(deployer, export, folder)
    complete_bundle(folder, choice.name, conversion, export, task, data)
    lacking = [requirement.what for requirement in conversion.requires if not probe(asdict(requirement))["ok"]]
    stand_in = deployer.stand_in(folder, conversion) if lacking else None
    figures: dict[str, Any] = {
        "ran": not lacking,
        "agreement": None,
        "latency_ms": None,
        "precision": conversion.precision,
        "bytes": (folder / conversion.model).stat().st_size,
        "details": conversion.details,
        "notes": list(conversion.notes),
    }
    if lacking:
        figures |= {"lacking": lacking, "simulated": stand_in is not None}
    if stand_in or not lacking:
        predictor = Predictor(folder, stand_in)
        figures |= verify(predictor, export, task, data, choice.slot)
        # The device repeats this check on the made-up samples, where a lower precision may err more than on real ones.
        if (
            conversion.precision != "fp32"
            and (needed := 2 * check(predictor)["error"]) > predictor.manifest["tolerance"]
        ):
            write_manifest(folder, predictor.manifest | {"tolerance": needed})
    if not lacking:
        figures |= latencies(bench(predictor, SECONDS_TIMED))
    for cache in folder.rglob("__pycache__"):
        shutil.rmtree(cache)
    return figures | {"checksum": read_manifest(str(folder))["checksum"]}


def latencies(timing: dict[str, Any]) -> dict[str, Any]:
    """What a bundle's entry keeps of a `bench` report."""
    medians = {"latency_ms": timing["inference"]["median_ms"], "end_to_end_ms": timing["total"]["median_ms"]}
    return medians | {"backend": timing["backend"]}


@contextmanager
def _blaming(choice: Choice) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # converters and runtimes fail in many ways, and none may cost the run its result
        cause = error if isinstance(error, KdkitError | BundleError) else located(error)
        raise KdkitError(f"the {choice.name} deployment failed: {cause}") from error
