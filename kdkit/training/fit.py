"""The training loop."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from kdkit.interfaces.networks import Network
from kdkit.progress import Advance, track
from kdkit.recipe.slots import Training
from kdkit.training.checkpoint import Checkpoint
from kdkit.training.hardware import Hardware
from kdkit.training.objective import Lesson, Objective
from kdkit.training.optimisation import MovingAverage, learning_rate, make_optimizer
from kdkit.training.tally import NotFinite, Tally
from kdkit.weights import Weights, snapshot

Record = dict[str, float]
"""One epoch's losses, statistics and validation scores."""


class Feed(Protocol):
    def __len__(self) -> int: ...

    def lesson(self, positions: np.ndarray, epoch: int) -> Lesson: ...


@dataclass
class Outcome:
    history: list[Record] = field(default_factory=list)
    kept_epoch: int = 0
    kept_score: float = -math.inf
    kept_weights: list[Weights] = field(default_factory=list)
    """The bare student's, then each trainable teacher's."""


class Trainer:
    """Everything random in an epoch comes from (seed, epoch), so resuming repeats an uninterrupted run exactly."""

    def __init__(self, objective: Objective, feed: Feed, training: Training, hardware: Hardware, seed: int) -> None:
        self.objective = objective.to(hardware.device)
        self.feed = feed
        self.training = training
        self.seed = seed
        self.steps_per_epoch = math.ceil(len(feed) / training.batch_size)
        if training.freeze:
            objective.student.requires_grad_(False).head().requires_grad_(True)
        self.parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
        # A fused optimiser unscales fp16 gradients itself, too late for clipping.
        self.optimizer = make_optimizer(self.parameters, training, fused=hardware.precision != "fp16")
        self.fabric = hardware.fabric()
        self.wrapped, self.wrapped_optimizer = self.fabric.setup(objective, self.optimizer)
        self.average = MovingAverage(objective.student, training.ema) if training.ema else None

    def fit(
        self, label: str, validate: Callable[[Network], Record], checkpoint: Checkpoint, log: Callable[[Record], None]
    ) -> Outcome:
        """Raises `NotFinite`, with `self.outcome` as it stood after the last good epoch."""
        self.outcome = outcome = self._resume(checkpoint)
        for record in outcome.history:
            log(record)
        epochs, metric, done = self.training.epochs, self.objective.task.metric, len(outcome.history)
        with track(label, epochs * self.steps_per_epoch, done * self.steps_per_epoch) as advance:
            for epoch in range(done, epochs):
                record = self.train_epoch(epoch, advance)
                student: Any = self.average.module if self.average else self.objective.student
                scores = validate(student)
                if self.training.keep == "last" or not scores[metric] < outcome.kept_score:
                    outcome.kept_epoch, outcome.kept_score = epoch + 1, float(scores[metric])
                    outcome.kept_weights = [snapshot(network.bare()) for network in (student, *self.objective.peers)]
                outcome.history.append(record | {f"val.{name}": float(score) for name, score in scores.items()})
                if checkpoint.is_due():
                    states = {name: part.state_dict() for name, part in self._stateful().items()}
                    checkpoint.write({"outcome": vars(outcome), **states})
                log(outcome.history[-1])
                advance(0, f"epoch {epoch + 1}/{epochs}, loss {record['loss']:.3f}, val {metric} {scores[metric]:.3f}")
        return outcome

    def train_epoch(self, epoch: int, advance: Advance = lambda: None) -> Record:
        generator = np.random.default_rng([self.seed, epoch])
        torch.manual_seed(int(generator.integers(2**62)))
        self.objective.train()
        if self.training.freeze:
            self.objective.student.eval().head().train()
        for network in self.objective.modules():
            if isinstance(network, Network):
                network.start_epoch(epoch, self.training.epochs)
        tally = Tally()
        batches = np.array_split(generator.permutation(len(self.feed)), self.steps_per_epoch)
        for step, positions in enumerate(batches, epoch * self.steps_per_epoch):
            tally.add(self.step(self.feed.lesson(positions, epoch), step))
            advance()
        record = {"epoch": epoch + 1, "lr": self.optimizer.param_groups[0]["lr"], **tally.means()}
        # The last step's gradient may have been infinite although its loss was not.
        if not torch.stack(torch._foreach_norm([p.detach() for p in self.parameters])).isfinite().all():
            raise NotFinite("the weights")
        return record

    def step(self, lesson: Lesson, step: int) -> dict[str, Tensor]:
        lesson.progress = step / max(1, self.training.epochs * self.steps_per_epoch - 1)
        self.optimizer.param_groups[0]["lr"] = learning_rate(self.training, step, self.steps_per_epoch)
        total, logged = self.wrapped(lesson)
        self.optimizer.zero_grad()
        self.fabric.backward(total)
        if self.training.clip:
            self.fabric.strategy.precision.unscale_gradients(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.parameters, self.training.clip, foreach=True)
        self.wrapped_optimizer.step()
        if self.average:
            self.average.update(step)
        return dict(logged)

    def _stateful(self) -> dict[str, Any]:
        parts = {"objective": self.objective, "optimizer": self.optimizer, "scaler": self.fabric.strategy.precision}
        return parts | ({"average": self.average.module} if self.average else {})

    def _resume(self, checkpoint: Checkpoint) -> Outcome:
        if (saved := checkpoint.read()) is None:
            return Outcome()
        for name, part in self._stateful().items():
            if saved[name]:  # a scaler has state only in fp16
                part.load_state_dict(saved[name])
        return Outcome(**saved["outcome"])
