"""Strategies that compare how a batch's samples relate to each other, so the features' sizes need not match."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

import kdkit
from kdkit_strategies.layer_pairs import LayerStrategy

# Squared distances below this share of the mean are rounding error in the Gram matrix.
SAME_POINT_BELOW = 1e-5


class Rkd(LayerStrategy):
    """Relational KD: distances and angles among samples should be the teacher's. By default on pooled features."""

    name = "rkd"

    class Options(LayerStrategy.Options):
        distance: NonNegativeFloat = 25.0
        """The weight of the distances."""
        angle: NonNegativeFloat = 50.0
        """The weight of the angles, whose cost grows with the cube of the batch size."""

    def usual_layers(self, stages: list[str]) -> list[str]:
        return []

    def distance(self, number: int, student: Tensor, teacher: Tensor, step: kdkit.Step) -> Tensor:
        ours, theirs = (_Geometry(step.gather(features.flatten(1))) for features in (student, teacher))
        loss = self.options.distance * F.smooth_l1_loss(ours.relative_distances(), theirs.relative_distances())
        return (
            loss + self.options.angle * F.smooth_l1_loss(ours.cosines(), theirs.cosines())
            if self.options.angle
            else loss
        )


class _Geometry:
    """From the Gram matrix, so that no [batch, batch, width] tensor of differences is made."""

    def __init__(self, points: Tensor) -> None:
        centred = points - points.mean(0)
        self.gram = centred @ centred.T
        own = self.gram.diagonal()
        squares = own[:, None] + own - 2 * self.gram
        self.apart = squares > (SAME_POINT_BELOW * squares.mean()).clamp_min(1e-12)
        self.lengths = torch.where(self.apart, squares, 1.0).sqrt()

    def relative_distances(self) -> Tensor:
        distances, count = self.lengths * self.apart, len(self.gram)
        return distances / (distances.sum() / max(1, count * (count - 1))).clamp_min(1e-12)

    def cosines(self) -> Tensor:
        """[i, j, k]: of the angle at i."""
        gram, inverse = self.gram, self.apart / self.lengths
        products = gram - gram[:, :, None] - (gram - gram.diagonal()[:, None])[:, None]
        return products * inverse[:, :, None] * inverse[:, None]


class SimilarityPreserving(LayerStrategy):
    """SP: samples that are alike to the teacher should be alike to the student. By default at the last stage."""

    name = "sp"
    default_weight = 3000.0

    def usual_layers(self, stages: list[str]) -> list[str]:
        return stages[-1:]

    def distance(self, number: int, student: Tensor, teacher: Tensor, step: kdkit.Step) -> Tensor:
        ours, theirs = (step.gather(features.flatten(1)) for features in (student, teacher))
        return F.mse_loss(F.normalize(ours @ ours.T), F.normalize(theirs @ theirs.T))
