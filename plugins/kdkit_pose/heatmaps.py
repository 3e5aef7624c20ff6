"""The heatmap task."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor

import kdkit
from kdkit_pose import metrics
from kdkit_pose.edge import peaks
from kdkit_pose.source import PoseSource


class Heatmaps(kdkit.Task):
    """A Gaussian for each joint, learned by weighted mean squared error and scored by PCK, PCKh and AP."""

    name = "heatmaps"
    kind = "heatmaps"
    metric = "pck"
    scoring_options = ("flip_test", "oks_sigmas")

    class Options(kdkit.Options):
        sigma: PositiveFloat = 2.0
        """The Gaussians' deviation, in the heatmaps' pixels."""
        decoding: Literal["dark", "quarter"] = "dark"
        """DARK, or a quarter pixel towards the higher neighbour, for which the targets' centres are rounded."""
        flip_test: bool = False
        """Also score the mean with a mirrored pass, as `flipped_pck` and so on. Bundles make one pass."""
        oks_sigmas: list[PositiveFloat] | None = None
        """One for each joint. By default COCO's, by name, and its shoulder's for any other joint."""

    def __init__(self, options: Any, data: kdkit.DataSpec) -> None:
        super().__init__(options, data)
        if "mirrored_order" not in data.details:
            raise kdkit.KdkitError("the task 'heatmaps' needs pose data, such as `poses`")
        if len(data.classes) < 2:
            raise kdkit.KdkitError("PCK measures by a person's size, so it needs a skeleton of two joints or more")
        self._sigmas = np.array(self.options.oks_sigmas or metrics.usual_sigmas(data.classes))
        if len(self._sigmas) != len(data.classes):
            raise kdkit.KdkitError(f"task.oks_sigmas needs one number for each of the {len(data.classes)} joints")
        self._shape = (len(data.classes), *(side // peaks.STRIDE for side in data.details["size"]))
        self._latest: tuple[kdkit.Batch, Tensor] | None = None

    def check(self, targets: np.ndarray, logits: tuple[int, ...]) -> None:
        if logits != self._shape:
            raise kdkit.KdkitError(f"student: heatmaps have the shape {list(self._shape)}, and it gives {list(logits)}")

    def loss(self, logits: Tensor, batch: kdkit.Batch) -> Tensor:
        if self._latest is None or self._latest[0] is not batch:  # every stack of every branch asks for the same
            self._latest = batch, self.targets(batch.target).permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
        return ((logits - self._latest[1]).square() * batch.target[..., 2, None, None]).mean() / 2

    def targets(self, joints: Tensor) -> Tensor:
        """[batch, joints, rows, columns], zero beyond three deviations."""
        centres = joints[..., :2] if self.options.decoding == "dark" else (joints[..., :2] + 0.5).floor()
        lines = []
        for axis, length in ((1, self._shape[1]), (0, self._shape[2])):
            distance = (torch.arange(length, device=joints.device) - centres[..., axis, None]) / self.options.sigma
            lines.append((-0.5 * distance.clamp(-4, 4) ** 2).exp() * (distance.abs() <= 3))
        return lines[0][..., None] * lines[1][..., None, :]

    def divergence(self, student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
        """As in FPD: the supervised loss, with the teacher's maps as the target."""
        return (student - teacher).square().mean((-3, -2, -1)) / 2

    def edge(self) -> kdkit.Edge:
        chosen = self.options.model_dump(include={"sigma", "decoding"})
        return kdkit.Edge(peaks, {"joints": self.data.classes, **self.data.details, **self.data.display, **chosen})

    def metrics(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, float]:
        points, joints = np.array([prediction["keypoints"] for prediction in predictions]), self.data.classes
        found = {
            "pck": metrics.pck_hits(points, targets, joints),
            "pckh": metrics.pckh_hits(points, targets, targets[:, 0, 3], joints),
        }
        return {name: float(np.nanmean(hits)) for name, hits in found.items() if not np.isnan(hits).all()}

    def answers(self, predictions: Sequence[Any], targets: np.ndarray) -> dict[str, np.ndarray]:
        hits = metrics.pck_hits(np.array([p["keypoints"] for p in predictions]), targets, self.data.classes)
        return {"score": np.nansum(hits, 1) / counted.mean()} if (counted := np.isfinite(hits).sum(1)).any() else {}

    def score(self, exam: kdkit.Exam, split: str) -> dict[str, float]:
        def mean_with_mirror(batch: kdkit.Batch) -> Tensor:
            mirrored = exam.forward(kdkit.Batch.of(batch.inputs.flip(3))).logits
            return (exam.forward(batch).logits + mirrored.flip(3)[:, self.data.details["mirrored_order"]]) / 2

        scores = self._scores(exam, split, predictions := exam.predictions(split))
        exam.answers[split] = self.answers(predictions, exam.targets(split))
        if exam.is_final and self.options.flip_test:
            flipped = self._scores(exam, split, exam.predictions(split, mean_with_mirror))
            scores |= {f"flipped_{name}": value for name, value in flipped.items()}
        return scores

    def _scores(self, exam: kdkit.Exam, split: str, predictions: list[Any]) -> dict[str, float]:
        scores, source, rows = self.metrics(predictions, exam.targets(split)), exam.source, exam.rows(split)
        if not exam.is_final or not isinstance(source, PoseSource):
            return scores
        annotations, people = source.annotations[source.files[rows[0]]], [source.people[row] for row in rows]
        if annotations.coco is None:
            return scores
        # An image in which the detector found nobody still counts against it.
        images = list(annotations.coco["files"] if annotations.detected else dict.fromkeys(p.image_id for p in people))
        keypoints = np.array([prediction["keypoints"] for prediction in predictions])
        results = metrics.coco_results(people, keypoints, self._sigmas, annotations.detected)
        return scores | metrics.average_precision(results, annotations.coco["truth"], images, self._sigmas)

    def agreement(self, reference: np.ndarray, deployed: np.ndarray) -> float:
        """The share of joints whose peak moves by one pixel of the maps at most."""
        rows, columns = np.unravel_index(
            [maps.reshape(*maps.shape[:2], -1).argmax(2) for maps in (reference, deployed)], self._shape[1:]
        )
        return float(((abs(rows[0] - rows[1]) <= 1) & (abs(columns[0] - columns[1]) <= 1)).mean())
