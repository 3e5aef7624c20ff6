"""The training loop."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from kdkit.errors import KdkitError
from kdkit.interfaces.networks import Network
from kdkit.maths import ranks
from kdkit.progress import Advance, track
from kdkit.recipe.slots import Training
from kdkit.training.checkpoint import Checkpoint
from kdkit.training.compiling import compile_body
from kdkit.training.convolutions import avoid_narrow_strided_convolutions
from kdkit.training.hardware import Hardware
from kdkit.training.objective import Lesson, Objective
from kdkit.training.optimisation import MovingAverage, learning_rate, make_optimizer
from kdkit.training.tally import NotFinite, Tally
from kdkit.weights import Weights, snapshot

type Record = dict[str, float]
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
        if hardware.device.type == "cpu":
            avoid_narrow_strided_convolutions(objective)
        self.feed = feed
        self.training = training
        self.seed = seed
        # BatchNorm cannot train on one sample, so none is left alone unless the batch size asks for that.
        self.steps_per_epoch = min(math.ceil(len(feed) / training.batch_size), len(feed) // min(2, training.batch_size))
        if training.freeze:
            objective.student.requires_grad_(False).head().requires_grad_(True)
        self.parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
        self.optimizer = make_optimizer(self.parameters, training, is_scaled=hardware.precision == "fp16")
        self.fabric = hardware.fabric()
        self.wrapped, self.wrapped_optimizer = self.fabric.setup(objective, self.optimizer)
        self.average = MovingAverage(objective.student, training.ema) if training.ema else None
        if training.compile:
            compile_body(objective.student)
        self.rank, self.ranks = ranks.rank(), ranks.count()
        if self.ranks > 1:
            warnings.filterwarnings("ignore", "Grad strides do not match")
            # A recipe may leave parameters without a gradient, such as the head when only features are taught.
            self.wrapped = self.fabric.setup_module(DistributedDataParallel(objective, find_unused_parameters=True))

    def fit(
        self, label: str, validate: Callable[[Network], Record], checkpoint: Checkpoint, log: Callable[[Record], None]
    ) -> Outcome:
        """Raises `NotFinite`, with `self.outcome` as it stood after the last good epoch."""
        self.outcome = outcome = self.resume(checkpoint)
        if len(set(ranks.from_all(len(outcome.history)))) > 1:
            raise KdkitError(f"the processes see different states of {checkpoint.path}; start them again")
        for record in outcome.history:
            log(record)
        epochs, done = self.training.epochs, len(outcome.history)
        with track(label, epochs * self.steps_per_epoch, done * self.steps_per_epoch) as advance:
            for epoch in range(done, epochs):
                record = self.train_epoch(epoch, advance)
                if (epoch + 1) % self.training.validate_every == 0 or epoch + 1 == epochs:
                    record |= self._validate(validate, epoch + 1)
                outcome.history.append(record)
                if self.rank == 0 and checkpoint.is_due():
                    states = {name: part.state_dict() for name, part in self._stateful().items()}
                    checkpoint.write({"outcome": vars(outcome), **states})
                log(outcome.history[-1])
                shown = [key for key in ("loss", f"val.{self.objective.task.metric}") if key in record]
                advance(0, ", ".join([f"epoch {epoch + 1}/{epochs}", *(f"{key} {record[key]:.3g}" for key in shown)]))
        return outcome

    def _validate(self, validate: Callable[[Network], Record], epoch: int) -> Record:
        student: Any = self.average.module if self.average else self.objective.student
        for buffer in student.buffers() if self.ranks > 1 else ():  # each has BatchNorm statistics of its own share
            distributed.broadcast(buffer, 0)
        scores, task, outcome = validate(student), self.objective.task, self.outcome
        if self.training.keep == "last" or not task.learns_from_labels or not scores[task.metric] < outcome.kept_score:
            outcome.kept_epoch, outcome.kept_score = epoch, scores[task.metric]
            outcome.kept_weights = [snapshot(network.bare()) for network in (student, *self.objective.peers)]
        return {f"val.{name}": score for name, score in scores.items()}

    def train_epoch(self, epoch: int, advance: Advance = lambda: None) -> Record:
        generator = np.random.default_rng([self.seed, epoch])
        torch.manual_seed(int(generator.integers(2**62)) + self.rank)
        self.objective.train()
        if self.training.freeze:
            self.objective.student.eval().head().train()
        for network in self.objective.modules():
            if isinstance(network, Network):
                network.start_epoch(epoch, self.training.epochs)
        tally = Tally()
        batches = np.array_split(generator.permutation(len(self.feed)), self.steps_per_epoch)
        for step, positions in enumerate(batches, epoch * self.steps_per_epoch):
            own = ranks.own_share(positions)
            logged = self.step(self.feed.lesson(own, epoch), step, len(own) / len(positions))
            if self.rank == 0:
                tally.add(logged)
            advance()
        record = {"epoch": epoch + 1, "lr": self.optimizer.param_groups[0]["lr"], **tally.means()}
        # The last step's gradient may have been infinite although its loss was not.
        if not torch.stack(torch.foreach.norm([p.detach() for p in self.parameters])).isfinite().all():
            raise NotFinite("the weights")
        return record

    def step(self, lesson: Lesson, step: int, share: float = 1.0) -> dict[str, Tensor]:
        """`share` is how much of the whole batch this process has."""
        if self.training.compile:
            torch.compiler.cudagraph_mark_step_begin()
        lesson.progress = step / max(1, self.training.epochs * self.steps_per_epoch - 1)
        self.optimizer.param_groups[0]["lr"] = learning_rate(self.training, step, self.steps_per_epoch)
        total, logged = self.wrapped(lesson)
        self.optimizer.zero_grad()
        self.fabric.backward(total * (share * self.ranks))
        if self.training.clip:
            if scaler := getattr(self.fabric.strategy.precision, "scaler", None):
                scaler.unscale_(self.optimizer)  # a fused optimiser would do it itself, too late for clipping
            torch.nn.utils.clip_grad_norm_(self.parameters, self.training.clip)
        self.wrapped_optimizer.step()
        if self.average:
            self.average.update(step)
        if self.ranks == 1:
            return dict(logged)
        means = torch.stack([value.float() for value in logged.values()]) * share
        distributed.all_reduce(means)
        return dict(zip(logged, means, strict=True))

    def _stateful(self) -> dict[str, Any]:
        parts = {"objective": self.objective, "optimizer": self.optimizer, "scaler": self.fabric.strategy.precision}
        return parts | ({"average": self.average.module} if self.average else {})

    def resume(self, checkpoint: Checkpoint) -> Outcome:
        if (saved := checkpoint.read()) is None:
            return Outcome()
        for name, part in self._stateful().items():
            if saved[name]:  # a scaler has state only in fp16
                part.load_state_dict(saved[name])
        return Outcome(**saved["outcome"])
