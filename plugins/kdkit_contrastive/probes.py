"""Classifiers on frozen features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

PENALTIES = (1.0, 0.1, 0.01, 0.001, 0.0001)
NEIGHBOUR_TEMPERATURE = 0.07
_SIMILARITIES_AT_ONCE = 2**25


def nearest_neighbours(bank: Tensor, labels: Tensor, queries: Tensor, neighbours: int) -> Tensor:
    """Each query's class, by a vote of its nearest in cosine, in which nearer ones count more."""
    bank, answers = F.normalize(bank), []
    for chunk in F.normalize(queries).split(max(1, _SIMILARITIES_AT_ONCE // len(bank))):
        cosines, rows = (chunk @ bank.T).topk(min(neighbours, len(bank)))
        votes = cosines.new_zeros(len(chunk), int(labels.max()) + 1)
        answers.append(votes.scatter_add(1, labels[rows], (cosines / NEIGHBOUR_TEMPERATURE).exp()).argmax(1))
    return torch.cat(answers)


def fit_probe(
    train: tuple[Tensor, Tensor], val: tuple[Tensor, Tensor], classes: int, penalties: Sequence[float] = PENALTIES
) -> nn.Linear:
    """Softmax regression on standardised features, with the L2 penalty that does best on `val`.

    The standardisation is folded into the layer that it gives, which so takes raw features.
    """
    features, labels = train
    mean, spread = features.mean(0), features.std(0, correction=0)
    spread = spread.clamp_min(1e-3 * spread.mean() + 1e-12)  # a unit that is dead here may fire on other data
    features = (features - mean) / spread
    weight, bias = (torch.zeros(shape, requires_grad=True) for shape in ((classes, features.shape[1]), (classes,)))
    best, best_score = nn.utils.skip_init(nn.Linear, features.shape[1], classes).requires_grad_(False), -1.0
    for penalty in penalties:  # each starts from the last, which is close
        _minimise(features, labels, weight, bias, penalty)
        folded = weight.detach() / spread
        offset = bias.detach() - folded @ mean
        if (score := accuracy(F.linear(val[0], folded, offset).argmax(1), val[1])) > best_score:
            best_score, best.weight[:], best.bias[:] = score, folded, offset
    return best


def accuracy(answers: Tensor, labels: Tensor) -> float:
    return (answers == labels).double().mean().item()


def _minimise(features: Tensor, labels: Tensor, weight: Tensor, bias: Tensor, penalty: float) -> None:
    optimizer = torch.optim.LBFGS(
        [weight, bias], max_iter=60, history_size=10, tolerance_change=1e-6, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = F.cross_entropy(F.linear(features, weight, bias), labels) + penalty / 2 * weight.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
