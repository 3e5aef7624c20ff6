"""Optimisers, learning-rate schedules and the moving average of weights."""

import copy
import math
from collections.abc import Iterable

import torch
from torch import nn

from kdkit.recipe.slots import Training


def make_optimizer(parameters: Iterable[nn.Parameter], training: Training, is_scaled: bool) -> torch.optim.Optimizer:
    """Under fp16's gradient scaling, only a fused optimiser skips a bad step without making the host wait."""
    lr, decay, momentum = training.lr, training.weight_decay, training.momentum
    if training.optimizer == "sgd":
        nesterov = training.nesterov and momentum > 0
        return torch.optim.SGD(
            parameters, lr, momentum, weight_decay=decay, nesterov=nesterov, foreach=not is_scaled, fused=is_scaled
        )
    return torch.optim.AdamW(parameters, lr, (momentum, 0.999), weight_decay=decay, fused=True)


def learning_rate(training: Training, step: int, steps_per_epoch: int) -> float:
    """A function of the step alone, so a resumed run has no schedule state to restore."""
    epoch, warmup = step / steps_per_epoch, min(training.warmup, training.epochs / 2)
    rate = training.lr
    if training.schedule == "step":
        rate *= training.gamma ** sum(epoch >= milestone for milestone in training.milestones)
    if epoch < warmup:
        return rate * min(1.0, (step + 1) / (warmup * steps_per_epoch))
    if training.schedule in ("cosine", "restarts"):
        cycle = training.restart_every or training.epochs - warmup
        rate *= (1 + math.cos(math.pi * ((epoch - warmup) % cycle) / cycle)) / 2
    return rate


class MovingAverage:
    def __init__(self, module: nn.Module, decay: float) -> None:
        self.module = copy.deepcopy(module).requires_grad_(False)
        self._decay = decay
        pairs = zip(self.module.state_dict().values(), module.state_dict().values(), strict=True)
        self._pairs = [(average, live) for average, live in pairs if average.is_floating_point()]

    def update(self, step: int) -> None:
        # A short memory at first, or the random initial weights would linger for thousands of steps.
        decay = min(self._decay, (1 + step) / (10 + step))
        averages, lives = zip(*self._pairs, strict=True)
        torch.foreach.lerp_(averages, lives, 1 - decay)
