"""Trains a model into the store, or finds it there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kdkit.errors import KdkitError
from kdkit.files import read_json, write_json
from kdkit.interfaces.networks import Network
from kdkit.pipeline.networks import origin_of
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.scoring import score
from kdkit.progress import say
from kdkit.recipe.model import Choice
from kdkit.recipe.slots import Training
from kdkit.store.fingerprint import by_contents, fingerprint, path_digest
from kdkit.training.checkpoint import Checkpoint
from kdkit.training.fit import Record, Trainer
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


@dataclass(frozen=True)
class Job:
    label: str
    key: str
    models: Sequence[Choice]
    """The model, then its trainable teachers."""
    make_trainer: Callable[[], Trainer]
    """Called only if the store lacks the result."""
    teacher_names: Sequence[str] = ()


def training_key(plan: Plan, model: Choice, task: Choice, training: Training, seed: int, *others: object) -> str:
    start = model.slot.checkpoint and path_digest(model.slot.checkpoint)
    # A model trained on one device serves on any.
    settings = by_contents(training, exclude={"device", "views"})
    return fingerprint(plan.data.key, model.identity(), start, task.identity(), settings, seed, *others)


def obtain_trained(plan: Plan, job: Job, log: Callable[[Record], None]) -> Trained:
    trained_now = False

    def train(folder: Path) -> None:
        nonlocal trained_now
        checkpoint = Checkpoint(folder / "checkpoint.pt")
        # It is there if the last attempt was stopped just short of publishing the entry.
        if trained_now := not (folder / _OUTCOME).exists():
            _train_into(Trained(folder), plan, job, checkpoint, log)
        checkpoint.path.unlink(missing_ok=True)

    trained = Trained(plan.store.obtain("models", job.key, f"{job.label} ({job.models[0].name})", train))
    if not trained_now:
        say(f"Reusing {job.label} from the store.")
        # Renaming a teacher retrains nothing, so the stored statistics may carry its old name.
        renamed = dict(zip(trained.outcome["teachers"], job.teacher_names, strict=True))
        for record in trained.outcome["history"]:
            log({_rename(name, renamed): value for name, value in record.items()})
    return trained


def _train_into(entry: Trained, plan: Plan, job: Job, checkpoint: Checkpoint, log: Callable[[Record], None]) -> None:
    trainer = job.make_trainer()

    def validate(network: Network) -> Record:
        return score(network.eval(), trainer.objective.task, plan.data, "val", trainer.fabric.device)

    try:
        outcome = trainer.fit(f"Training {job.label}", validate, checkpoint, log)
    except NotFinite as fault:
        outcome, kept = trainer.outcome, ""
        if outcome.kept_weights:
            file = entry.folder / "last_good.safetensors"
            write_weights(file, outcome.kept_weights[0], origin_of(job.models[0], plan.data.spec))
            kept = f" Epoch {outcome.kept_epoch} is kept as a checkpoint: {file}"
        raise KdkitError(
            f"training {job.label}: not finite in epoch {len(outcome.history) + 1}: {fault}. "
            f"Try a lower learning rate or loss weight, or `clip`.{kept}"
        ) from None
    for position, (choice, weights) in enumerate(zip(job.models, outcome.kept_weights, strict=True)):
        write_weights(entry.weights(position), weights, origin_of(choice, plan.data.spec))
    summary = {"epoch": outcome.kept_epoch, "teachers": list(job.teacher_names), "history": outcome.history}
    write_json(entry.folder / _OUTCOME, summary)


def _rename(statistic: str, teachers: dict[str, str]) -> str:
    stem, slash, teacher = statistic.rpartition("/")
    return stem + slash + teachers.get(teacher, teacher) if slash else statistic
