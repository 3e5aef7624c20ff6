"""A run's splits, kept in its folder, so that nothing it learned from is ever scored as held out."""

import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from kdkit.arrays import read_npz
from kdkit.files import replacing, write_arrays
from kdkit.interfaces.data_source import Samples
from kdkit.pipeline.run_folder import SAMPLES, RunFolder
from kdkit.pipeline.splits import HELD_OUT, SPLITS
from kdkit.progress import warn_once

SKETCH_SIZE = 256
_FILE_NAME = re.compile(r"\.[a-zA-Z]\w{1,6}(#.*)?$")


def store_splits(folder: RunFolder, samples: Samples, rows: dict[str, np.ndarray], inherited: np.ndarray) -> None:
    """`inherited` has the identities of what the run's models had learned from before it."""
    splits = np.full(len(samples.ids), "none", "S5")
    for split in SPLITS:
        splits[rows[split]] = split
    about = {"id": np.strings.encode(samples.ids.astype(str)), "identity": samples.identities, "split": splits}
    groups = set(samples.group_labels[rows["train"]].tolist()) - {""} if samples.group_names is not None else set()
    about["trained_groups"] = np.array(sorted(groups), str)
    write_arrays(folder.splits, about | {"target": _target_hashes(samples.targets), "inherited": inherited})
    with replacing(folder.trained_on) as scratch, scratch.open("wb") as file:
        np.save(file, samples.contents[rows["train"]])


def sketch(identities: np.ndarray) -> list[str]:
    """A few of them, for the metadata of weights, which may be copied out of their run."""
    return [short_identity(identity) for identity in np.unique(identities)[:SKETCH_SIZE].tolist()]


def short_identity(identity: bytes) -> str:
    return identity[:8].hex()


@dataclass(frozen=True)
class StoredSplits:
    ids: list[str]
    splits: list[str]
    targets: np.ndarray | None
    identities: list[bytes]
    """Empty for a run from kdkit 0.1, which kept the ids of its held-out samples and the digests of the others."""
    trained_on: set[Any]
    inherited: set[bytes]
    trained_groups: frozenset[str] = frozenset()
    """The names of the signers or other groups among the training samples."""

    @classmethod
    def read(cls, folder: RunFolder) -> StoredSplits:
        trained_on = set(np.load(folder.trained_on).tolist())
        if folder.splits.is_file():
            saved = read_npz(folder.splits)
            ids, splits = (np.strings.decode(saved[key]).tolist() for key in ("id", "split"))
            identities, inherited = saved["identity"].tolist(), set(saved["inherited"].tolist())
            groups = frozenset(saved.get("trained_groups", np.empty(0)).tolist())
            return cls(ids, splits, saved["target"], identities, trained_on, inherited, groups)
        saved = read_npz(file) if (file := folder.answers(SAMPLES)).is_file() else {}
        held_out = [(name, split) for split in HELD_OUT for name in saved.get(f"{split}.id", np.empty(0)).tolist()]
        targets = [saved[f"{split}.target"] for split in HELD_OUT if f"{split}.target" in saved]
        hashes = _target_hashes(np.concatenate(targets)) if targets else None
        return cls([str(name) for name, _ in held_out], [split for _, split in held_out], hashes, [], trained_on, set())

    @property
    def seen(self) -> set[Any]:
        """The identities and digests of everything that the run's models have learned from."""
        own = (identity for identity, split in zip(self.identities, self.splits, strict=False) if split == "train")
        return {*own, *self.trained_on, *self.inherited}

    def of(self, samples: Samples, same_source: bool) -> np.ndarray:
        """Each sample's split in the run, "none" if the run left it out, or "" if it is new.

        A sample is known by its identity. Where that has changed, as a random item's does, it is known by its id, if
        the ids plainly mean the same samples. `same_source` says that the data is read from where the run read it.
        """
        ids, identities = samples.ids.astype(str).tolist(), samples.identities.tolist()
        by_both = dict(zip(zip(self.ids, self.identities, strict=False), self.splits, strict=False))
        # A sample that was in several splits counts as in the first of them.
        by_identity = {
            key: split
            for split in reversed(SPLITS)
            for key, own in zip(self.identities, self.splits, strict=False)
            if own == split
        }
        found = np.array(
            [by_both.get(pair) or by_identity.get(pair[1], "") for pair in zip(ids, identities, strict=True)], "U5"
        )
        contents, seen = samples.contents.tolist(), self.seen
        found[_among(identities, seen) | _among(contents, seen)] = "train"
        by_id = self._by_id(samples, found, same_source)
        if not same_source and (count := ((found == "") & (by_id == "train")).sum()):
            warn_once(
                f"{count} samples are not scored: their contents are new, but they have the ids of training samples. "
                "If they are other recordings, give them other names."
            )
        return np.where(found == "", by_id, found)

    def _by_id(self, samples: Samples, found: np.ndarray, same_source: bool) -> np.ndarray:
        position = {name: row for row, name in enumerate(self.ids)}
        by_stem = {posixpath.splitext(name)[0]: row for name, row in position.items()}  # converted to another format
        names = samples.ids.astype(str).tolist()
        positions = np.array([position.get(name, by_stem.get(posixpath.splitext(name)[0], -1)) for name in names])
        listed = positions >= 0
        changed = listed & (found == "")
        targets = _target_hashes(samples.targets[changed])
        agrees = self.targets is None or (targets == self.targets[positions[changed]]).all()
        # A file's name says more than a row's number: a few suffice, and labels may be renumbered or rescaled.
        are_files = all(_FILE_NAME.search(name) for name in compress(names, changed))
        if are_files and self.targets is not None and not agrees:
            agrees = samples.targets.ndim > 1 or _are_renumbered(self.targets[positions[changed]], targets)
        if not (same_source or (agrees and (are_files or 2 * listed.sum() > len(self.ids)))):
            return np.full(len(found), "")
        if not self.identities:
            return np.where(listed, np.array([*self.splits, ""])[positions], self._unlisted_in_0_1(samples, listed))
        # With other labels under the same ids, the samples have been shuffled, and any may have been trained on.
        return np.where(listed, np.array(self.splits)[positions] if agrees else "train", "")

    def _unlisted_in_0_1(self, samples: Samples, listed: np.ndarray) -> np.ndarray:
        """Such a run's digests follow the decoding options, so they tell new from old only if all the old are found."""
        is_unsure = not self.trained_on <= set(samples.contents.tolist())
        return np.where(is_unsure & samples.equal_any(~listed & (samples.splits == "train")), "train", "")


def _are_renumbered(before: np.ndarray, now: np.ndarray) -> bool:
    """Whether nearly all the samples of each earlier class still share one."""
    pairs = Counter(zip(before.tolist(), now.tolist(), strict=True))
    commonest = {earlier: count for (earlier, _), count in reversed(pairs.most_common())}
    return sum(commonest.values()) >= 0.9 * len(before)


def _among(keys: Iterable[Any], wanted: set[Any]) -> np.ndarray:
    return np.array([key in wanted for key in keys], bool)


def _target_hashes(targets: np.ndarray) -> np.ndarray:
    if targets.ndim == 1 and targets.dtype.kind in "iu":
        return targets.astype(np.int64)
    return np.frombuffer(b"".join(hashlib.sha256(target.tobytes()).digest()[:8] for target in targets), np.int64)
