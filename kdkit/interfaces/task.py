"""The `Task` interface: what is learned from labels, and how it is scored."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from torch import Tensor, nn

from kdkit.interfaces.component import Component, Edge
from kdkit.interfaces.values import Batch, DataSpec
from kdkit.maths.divergences import soft_kl

if TYPE_CHECKING:
    from kdkit.interfaces.networks import Student
    from kdkit.pipeline.scoring import Exam


class Task(Component, ABC):
    kind: ClassVar[str]
    """What its predictions are, such as `classes`. Strategies name the kinds that they accept."""

    metric: str
    """The key of `metrics` that chooses checkpoints and that `expect` refers to. Higher is better."""

    views_per_sample: ClassVar[int] = 1
    """A training batch holds this many views of each sample: all first views, then all second views."""

    learns_from_labels: ClassVar[bool] = True
    """If not, labels only score its models: they choose no checkpoint, and any other set's classes will do."""

    numbers_classes: ClassVar[bool] = False
    """True if a sample's target is a row of class numbers, rather than a value for each class."""

    default_head: ClassVar[str | None] = None
    """The `head` of each model that is trained for it, unless the recipe names another."""

    scoring_options: ClassVar[tuple[str, ...]] = ()
    """Options that change no trained weight. They retrain nothing, and `eval` and `deploy` may change them."""

    def __init__(self, options: Any, data: DataSpec) -> None:
        super().__init__(options)
        self.data = data

    @abstractmethod
    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The supervised loss, as a scalar, over the labelled samples."""

    @abstractmethod
    def edge(self) -> Edge:
        """A module with `Decoder(settings).decode(outputs, context)`, for one sample's outputs."""

    @abstractmethod
    def metrics(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, float]:
        """Scores for decoded predictions."""

    @abstractmethod
    def agreement(self, reference: np.ndarray, deployed: np.ndarray) -> float:
        """From 0 to 1: how far a deployed model's outputs, [samples, ...], mean the same as PyTorch's."""

    def check(self, targets: np.ndarray, logits: tuple[int, ...]) -> None:
        """Raises `KdkitError` for training targets, or a shape of one sample's logits, that it cannot work with."""

    def divergence(self, student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        """How far one sample's predictions are from a teacher's. Leading axes broadcast, and are kept."""
        return soft_kl(student, teacher, temperature)

    def score(self, exam: Exam, split: str) -> dict[str, float]:
        """Override this where scoring takes more than each sample's decoded prediction."""
        predictions, targets = exam.predictions(split), exam.targets(split)
        exam.answers[split] = self.answers(predictions, targets)
        return self.metrics(predictions, targets)

    def answers(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, np.ndarray]:
        """One value a sample in each array, kept for the report. The mean of `score`, if it is there, is `metric`."""
        return {}

    def guessing_score(self, targets: np.ndarray) -> float | None:
        """The most that a model which knows nothing would plausibly score on these targets, if that can be said."""
        return None

    def is_guessing(self, scores: dict[str, float], answers: dict[str, np.ndarray], targets: np.ndarray) -> bool:
        """Whether a model with these scores and `answers` shows no more skill than one that knows nothing."""
        guess = self.guessing_score(targets)
        return guess is not None and not scores[self.metric] > guess

    def deployment(self, student: Student, exam: Exam) -> tuple[nn.Module, Task]:
        """The module to export, and the task that decodes and checks it. `student` may be altered."""
        return student.deployed(), self

    def decode(self, outputs: np.ndarray, context: Any = None) -> Any:
        """One sample's prediction, from the code that a bundle runs."""
        return self._decoder.decode(outputs, context)

    @cached_property
    def _decoder(self) -> Any:
        edge = self.edge()
        return edge.code.Decoder(edge.settings)
