"""Which samples are trained on, and which are scored."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from kdkit.errors import KdkitError, first_few
from kdkit.interfaces.data_source import Samples

SPLITS = ("train", "val", "test")
HELD_OUT = ("val", "test")


@dataclass(frozen=True)
class Splits:
    rows: dict[str, np.ndarray]
    copies: list[str]
    """The ids of held-out samples that are left out, because they were trained on or are in another split too."""


def split_for_training(
    samples: Samples, shares: dict[str, float], seed: int, by_label: bool, earlier: np.ndarray | None = None
) -> Splits:
    """A held-out split that the data lacks is cut from train, by a hash of each sample's identity or of its group.

    So a sample keeps its split whatever becomes of the others. `earlier` has each sample's split in the runs that this
    one's models come from, or "". A cut keeps to that.
    """
    earlier = np.full(len(samples.ids), "") if earlier is None else earlier
    splits = _given_splits(samples)
    pool = (splits == "train") & _scorable(samples)
    wanted = {split: shares[split] for split in HELD_OUT if shares[split] and split not in splits}
    if "val" in wanted:
        wanted["val"] *= 1 - wanted.get("test", 0)
    for split in wanted:
        splits[pool & (earlier == split)] = split
    for split, share in wanted.items() if pool.any() else ():
        lacking = max(1, round(share * pool.sum())) / 2 - (splits == split).sum()
        cut = _Cut(samples, pool & (splits == "train"), earlier == "", by_label)
        splits[cut.take(share, lacking, seed, from_the_top=split == "test")] = split
    # Where a held-out sample is also among the unlabelled ones, it is the label that is worth keeping.
    splits[(splits == "train") & ~_scorable(samples) & samples.equal_any(np.isin(splits, HELD_OUT))] = "none"
    is_copy = np.isin(splits, HELD_OUT) & (samples.equal_any(splits == "train") | (earlier == "train"))
    if not samples.test_repeats_val:
        is_copy |= (splits == "test") & samples.equal_any((splits == "val") & ~is_copy)
    return _without(samples, splits, is_copy)


def split_for_scoring(samples: Samples, stored: np.ndarray) -> Splits:
    """For a finished run. `stored` has each sample's split in that run, "none" if it was left out, or "" if it is new.

    If the data has no validation split, its new training samples are scored as one.
    """
    given = _given_splits(samples)
    is_new, is_held_out = stored == "", np.isin(given, HELD_OUT)
    splits = np.where(is_new | (given == "none") | ~_scorable(samples), given, stored)
    for split in set(HELD_OUT) & set(given.tolist()):  # the data's own takes the place of one that the run cut
        splits[(given == "train") & (stored == split)] = "none"
    if "val" not in given:
        splits[is_new & (given == "train") & _scorable(samples)] = "val"
    is_copy = is_held_out & np.isin(stored, ("train", "none"))
    if not samples.test_repeats_val:
        is_copy |= is_new & (splits == "test") & samples.equal_any(splits == "val")
    return _without(samples, splits, is_copy)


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


def _scorable(samples: Samples) -> np.ndarray:
    """Those with a label or, if there are no labels at all, every sample."""
    return samples.has_label if samples.has_label.any() else ~samples.has_label


def _given_splits(samples: Samples) -> np.ndarray:
    if unknown := sorted(set(samples.splits.tolist()) - {*SPLITS, "none"}):
        raise KdkitError(f"a sample's split is train, val or test, not {first_few(unknown)}")
    return np.where(_scorable(samples) | (samples.splits == "train"), samples.splits, "none").astype("U5")


def _without(samples: Samples, splits: np.ndarray, is_copy: np.ndarray) -> Splits:
    rows = {split: np.flatnonzero((splits == split) & ~is_copy) for split in SPLITS}
    copies = [name for split in SPLITS for name in samples.ids[is_copy & (splits == split)].tolist()]
    return Splits(rows, copies + samples.ids[is_copy & (splits == "none")].tolist())


class _Cut:
    """Takes samples out of those in `pool`, but only ones that are `free`."""

    def __init__(self, samples: Samples, pool: np.ndarray, free: np.ndarray, by_label: bool) -> None:
        self.rows, self.free = np.flatnonzero(pool), free[pool]
        self.alone = samples.identities[pool].tolist()
        names = samples.group_labels[pool].tolist()
        self.grouped = [name.encode() or own for name, own in zip(names, self.alone, strict=True)]
        targets = samples.targets[pool]
        are_classes = by_label and targets.ndim == 1 and targets.dtype.kind in "iu"
        self.labels = targets if are_classes else np.zeros(len(targets), int)

    def take(self, share: float, least: float, seed: int, from_the_top: bool) -> np.ndarray:
        """Whole groups where they give at least `least` samples, and single samples otherwise."""
        chosen = self._take(self.grouped, share, least, seed, from_the_top)
        if len(chosen) < least:
            chosen = self._take(self.alone, share, least, seed, from_the_top)
        return self.rows[chosen]

    def _take(self, keys: list[bytes], share: float, least: float, seed: int, from_the_top: bool) -> list[int]:
        """Those whose hash is within `share` of its end of the range, and the next ones if they are too few.

        A group is passed over if it holds most of the data, or a class's last training samples.
        """
        hashes = b"".join(hashlib.blake2b(key, digest_size=8, salt=seed.to_bytes(4)).digest() for key in keys)
        places = np.frombuffer(hashes, ">u8") / 2**64
        places = 1 - places if from_the_top else places
        order = np.argsort(places, kind="stable")
        left, chosen = Counter(self.labels.tolist()), list[int]()
        for members in np.split(order, np.flatnonzero(np.diff(places[order])) + 1) if keys else ():
            if places[members[0]] >= share and len(chosen) >= least:
                break
            taken = Counter(self.labels[members].tolist())
            is_too_many = len(chosen) + len(members) > len(keys) * max(0.5, 1.5 * share)
            if self.free[members].all() and not is_too_many and all(left[k] > n for k, n in taken.items()):
                left.subtract(taken)
                chosen += members.tolist()
        return chosen
