"""The contrastive task."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

import kdkit
from kdkit_contrastive import edge
from kdkit_contrastive.few_shot import few_shot_scores
from kdkit_contrastive.probes import PENALTIES, accuracy, fit_probe, nearest_neighbours
from kdkit_contrastive.similarities import nt_xent


class Contrastive(kdkit.Task):
    """NT-Xent between two views of each sample: with no teacher, SimCLR. Labels, if any, only score the features."""

    name = "contrastive"
    kind = "embeddings"
    views_per_sample = 2
    learns_from_labels = False
    default_head = "projection"
    scoring_options = ("neighbours", "few_shot", "repeats", "fine_tune", "deploy")

    class Options(kdkit.Options):
        temperature: PositiveFloat = 0.5
        """0.1 is usual for ImageNet."""
        neighbours: PositiveInt = 20
        """The k of `knn`."""
        few_shot: list[Annotated[float, Field(gt=0, le=1)]] = Field(default=[])
        """For `kdkit eval`: the shares of the labels to fine-tune on."""
        repeats: PositiveInt = 3
        """How many subsets of each share."""
        fine_tune: dict[str, Any] = Field(default={})
        """Keys of a `train` block for that, and for training from scratch. By default 30 epochs."""
        deploy: Literal["backbone", "probe"] = "backbone"
        """A bundle gives the pooled features or, through the linear probe, a class."""

    def __init__(self, options: Any, data: kdkit.DataSpec) -> None:
        super().__init__(options, data)
        self.metric = "probe" if data.classes else "retrieval"
        if not data.classes and (self.options.deploy == "probe" or self.options.few_shot):
            raise kdkit.KdkitError("task: `deploy: probe` and `few_shot` need data with labels; set data.path to some")

    def loss(self, logits: Tensor, batch: kdkit.Batch) -> Tensor:
        first, second = map(kdkit.gather, logits.chunk(2))
        return nt_xent(first, second, self.options.temperature)

    def score(self, exam: kdkit.Exam, split: str) -> dict[str, float]:
        if not self.data.classes:
            return {"retrieval": _retrieval(exam, split)}
        if not len(exam.rows("train")):
            raise kdkit.KdkitError("scoring features needs labelled train samples to fit on, and this data has none")
        features, labels = _labelled_features(exam, split)
        neighbours = nearest_neighbours(*_labelled_features(exam, "train"), features, self.options.neighbours)
        hits = (self._probe(exam)(features).argmax(1) == labels).double().numpy()
        exam.answers[split], scores = {"score": hits}, {"probe": hits.mean(), "knn": accuracy(neighbours, labels)}
        return scores | few_shot_scores(exam, split, self.options)

    def _probe(self, exam: kdkit.Exam) -> nn.Linear:
        if "probe" not in exam.notes:
            train, val = (_labelled_features(exam, split) for split in ("train", "val"))
            exam.notes["probe"] = fit_probe(train, val, len(self.data.classes), PENALTIES if exam.is_final else [0.01])
        return exam.notes["probe"]

    def deployment(self, student: kdkit.Student, exam: kdkit.Exam) -> tuple[nn.Module, kdkit.Task]:
        head: nn.Module = nn.Identity()
        if classifies := self.options.deploy == "probe":
            untrained = nn.Linear(student.head().in_features, len(self.data.classes))  # type: ignore[arg-type]
            head = self._probe(exam) if exam.is_final else untrained
        student.bare().set_submodule(str(student.head_layer), head)
        return student.deployed(), kdkit.build_task("classification", self.data) if classifies else self

    def edge(self) -> kdkit.Edge:
        return kdkit.Edge(edge)

    def metrics(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, float]:
        """One embedding is neither right nor wrong, so a bundle is judged by its agreement alone."""
        return {}

    def agreement(self, reference: np.ndarray, deployed: np.ndarray) -> float:
        """The mean cosine similarity."""
        return F.cosine_similarity(torch.from_numpy(reference), torch.from_numpy(deployed)).mean().clamp(0, 1).item()


def _labelled_features(exam: kdkit.Exam, split: str) -> tuple[Tensor, Tensor]:
    return exam.features(split), torch.from_numpy(exam.targets(split))


def _retrieval(exam: kdkit.Exam, split: str) -> float:
    """How often a view's nearest plain sample is its own."""
    views = torch.cat([exam.forward(batch).features["pooled"].cpu() for batch in exam.batches(split, view=0)])
    own = torch.arange(len(views))
    return accuracy(nearest_neighbours(exam.features(split), own, views, 1), own)
