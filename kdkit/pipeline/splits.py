"""Which samples are trained on, and which are scored."""

from collections import Counter
from dataclasses import replace

import numpy as np

from kdkit.errors import KdkitError, first_few
from kdkit.interfaces.data_source import Samples

SPLITS = ("train", "val", "test")


def split_rows(
    samples: Samples, shares: dict[str, float], seed: int, trained_on: np.ndarray | None, by_label: bool
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each split's rows, and the ids of held-out samples that were left out as copies of training samples.

    A held-out split that the data lacks is cut from train, by its share. For a finished run, `trained_on` has the
    identities of what it learned from: on other data, whatever it never saw is held out instead. Without `by_label`,
    a cut does not depend on the labels, and other data is cut too, since scoring on it will need a training part.
    """
    if unknown := sorted(set(samples.splits.tolist()) - {*SPLITS, "none"}):
        raise KdkitError(f"a sample's split is train, val or test, not {first_few(unknown)}")
    identities, scorable = samples.identities, samples.has_label if samples.has_label.any() else ~samples.has_label
    given = {split: np.flatnonzero((samples.splits == split) & (scorable | (split == "train"))) for split in SPLITS}
    rows = _with_cuts(samples, given, scorable, shares, seed, by_label)
    checked = ["val", "test"]
    if trained_on is not None and not np.array_equal(identities[rows["train"]], trained_on):
        if not by_label:
            # Its classifier is fitted here, so it needs a test split that chooses nothing. Labels were never seen.
            rows = _with_cuts(
                samples, given, scorable, shares | {"test": shares["test"] or shares["val"]}, seed, by_label
            )
            checked = [split for split in checked if len(given[split])]
        elif len((rows := given)["val"]) == 0:
            train = rows["train"]
            rows["val"] = train[scorable[train] & ~np.isin(identities[train], trained_on)]
            rows["train"] = np.setdiff1d(train, rows["val"])
    copies = []
    for split in checked:
        is_copy = np.isin(identities[rows[split]], identities[rows["train"]] if trained_on is None else trained_on)
        copies += samples.ids[rows[split][is_copy]].tolist()
        rows[split] = rows[split][~is_copy]
    return rows, copies


def with_fold(samples: Samples, fold: list[int], seed: int, noun: str) -> Samples:
    """All the data pooled, with whole groups dealt into folds of like size, and one of those as the test split."""
    (which, count), used = fold, (samples.splits != "none") & samples.has_label
    if which > count:
        raise KdkitError(f"data.fold is [which, of how many], and there is no fold {which} of {count}")
    if samples.groups is None or (samples.groups[used] < 0).any():
        raise KdkitError(f"data.fold leaves {noun}s out, so it needs to know each sample's")
    groups, sizes = np.unique(samples.groups[used], return_counts=True)
    if len(groups) < count:
        raise KdkitError(f"data.fold: {count} folds need as many {noun}s, and there are {len(groups)}")
    totals, chosen = np.zeros(count), []
    for index in np.lexsort((np.random.default_rng(seed).random(len(groups)), -sizes)):
        totals[smallest := totals.argmin()] += sizes[index]
        chosen += [groups[index]] * bool(smallest == which - 1)
    pooled = np.where(np.isin(samples.groups, chosen), "test", "train")
    return replace(samples, splits=np.where(samples.splits == "none", "none", pooled))


def _with_cuts(
    samples: Samples,
    given: dict[str, np.ndarray],
    scorable: np.ndarray,
    shares: dict[str, float],
    seed: int,
    by_label: bool,
) -> dict[str, np.ndarray]:
    rows, identities = dict(given), samples.identities
    for split in ("test", "val"):
        if shares[split] and not len(rows[split]) and len(train := rows["train"][scorable[rows["train"]]]):
            rows[split] = _cut(samples, train, shares[split], seed, by_label)
            rows["train"] = np.setdiff1d(rows["train"], rows[split])
    # Where a held-out sample is also among the unlabelled ones, it is the label that is worth keeping.
    held_out = identities[np.concatenate([rows["val"], rows["test"]])]
    return rows | {"train": rows["train"][scorable[rows["train"]] | ~np.isin(identities[rows["train"]], held_out)]}


def _cut(samples: Samples, train: np.ndarray, share: float, seed: int, by_label: bool) -> np.ndarray:
    """Whole groups where that is possible, and single samples otherwise."""
    alone = -1 - np.arange(len(train))
    known = alone if samples.groups is None else np.where(samples.groups[train] < 0, alone, samples.groups[train])
    targets = samples.targets[train]
    labels = targets if by_label and targets.ndim == 1 and targets.dtype.kind in "iu" else np.zeros(len(train), int)
    wanted = max(1, round(share * len(train)))
    chosen = _take_groups(known, labels, wanted, seed)
    if len(chosen) < wanted / 2:
        chosen = _take_groups(alone, labels, wanted, seed)
    return np.sort(train[chosen])


def _take_groups(groups: np.ndarray, labels: np.ndarray, wanted: int, seed: int) -> list[int]:
    """In seeded order, passing over a group that holds most of the data or a class's last training samples."""
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    left = Counter(labels.tolist())
    chosen: list[int] = []
    for index in np.random.default_rng(seed).permutation(len(members)):
        if len(chosen) >= wanted:
            break
        taken = Counter(labels[members[index]].tolist())
        if len(chosen) + len(members[index]) <= len(groups) / 2 and all(left[k] > n for k, n in taken.items()):
            left.subtract(taken)
            chosen += members[index].tolist()
    return chosen
