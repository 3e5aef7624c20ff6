"""Trains a model into the store, or finds it there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kdkit.errors import KdkitError
from kdkit.files import read_json, write_json
from kdkit.interfaces.networks import Network
from kdkit.pipeline.data import Data
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.scoring import Exam
from kdkit.pipeline.stored_splits import sketch
from kdkit.progress import say
from kdkit.training.checkpoint import Checkpoint
from kdkit.training.fit import Outcome, Record, Trainer
from kdkit.training.tally import NotFinite
from kdkit.weights import write_weights

_OUTCOME = "outcome.json"


@dataclass(frozen=True)
class Trained:
    folder: Path

    def weights(self, position: int = 0) -> Path:
        """The model's or, from 1, each trainable teacher's."""
        return self.folder / f"{position}.safetensors"

    @property
    def outcome(self) -> dict[str, Any]:
        return dict(read_json(self.folder / _OUTCOME))

    def history(self, teacher_names: Sequence[str]) -> list[Record]:
        """Renaming a teacher retrains nothing, so the stored statistics may carry its old name."""
        outcome = self.outcome
        renamed = dict(zip(outcome["teachers"], teacher_names, strict=True))
        return [{_rename(name, renamed): value for name, value in record.items()} for record in outcome["history"]]


@dataclass(frozen=True)
class Job:
    label: str
    key: str
    architecture: str
    data: Data
    make_trainer: Callable[..., Trainer]
    """Called only if the store lacks the result."""
    devices: int
    remake: list[Any]
    """For a helper: the name of the function in `jobs` that makes this job, then its arguments after the plan."""
    teacher_names: Sequence[str] = ()


def obtain_trained(plan: Plan, job: Job, log: Callable[[Record], None]) -> Trained:
    trained_now = False

    def train(folder: Path) -> None:
        nonlocal trained_now
        checkpoint = Checkpoint(folder / "checkpoint.pt")
        # It is there if the last attempt was stopped just short of publishing the entry.
        if trained_now := not (folder / _OUTCOME).exists():
            with plan.crew.together(plan, job.devices, "train", job.remake, checkpoint.path):
                _train_into(Trained(folder), job, checkpoint, log)
        checkpoint.path.unlink(missing_ok=True)

    trained = Trained(plan.store.obtain("models", job.key, f"{job.label} ({job.architecture})", train))
    if not trained_now:
        say(f"Reusing {job.label} from the store.")
        for record in trained.history(job.teacher_names):
            log(record)
    return trained


def fit_job(job: Job, trainer: Trainer, checkpoint: Checkpoint, log: Callable[[Record], None]) -> Outcome:
    def validate(network: Network) -> Record:
        return Exam(network.eval(), trainer.objective.task, job.data, trainer.fabric.device).score("val")

    return trainer.fit(f"Training {job.label}", validate, checkpoint, log)


def _train_into(entry: Trained, job: Job, checkpoint: Checkpoint, log: Callable[[Record], None]) -> None:
    trainer = job.make_trainer()
    networks: list[Any] = [trainer.objective.student, *trainer.objective.peers]
    try:
        outcome = fit_job(job, trainer, checkpoint, log)
    except NotFinite as fault:
        outcome, kept = trainer.outcome, ""
        if outcome.kept_weights:
            file = entry.folder / "last_good.safetensors"
            write_weights(file, outcome.kept_weights[0], networks[0].origin)
            kept = f" Epoch {outcome.kept_epoch} is kept as a checkpoint: {file}"
        raise KdkitError(
            f"training {job.label}: not finite in epoch {len(outcome.history) + 1}: {fault}. "
            f"Try a lower learning rate or loss weight, or `clip`.{kept}"
        ) from None
    seen = {"seen": sketch(job.data.source.samples.identities[job.data.rows["train"]])}
    for position, (network, weights) in enumerate(zip(networks, outcome.kept_weights, strict=True)):
        write_weights(entry.weights(position), weights, network.origin | seen)
    summary = {"epoch": outcome.kept_epoch, "teachers": list(job.teacher_names), "history": outcome.history}
    write_json(entry.folder / _OUTCOME, summary | {"processes": trainer.ranks})


def _rename(statistic: str, teachers: dict[str, str]) -> str:
    stem, slash, teacher = statistic.rpartition("/")
    return stem + slash + teachers.get(teacher, teacher) if slash else statistic
