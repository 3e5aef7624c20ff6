"""Keypoint clips in their own units, and the packed file that holds them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import kdkit
from kdkit_skeleton.edge.selector import CHANNELS, LARGEST_FRACTION

FORMAT = 1

_PER_CLIP = {"lengths": "iu", "labels": "iu", "signers": "iu", "splits": "U", "ids": "Uiu"}
_NAMES = ("joints", "channels", "classes")
_SPLIT_SPELLINGS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


@dataclass(frozen=True)
class Clips:
    origin: str
    """What messages call them."""
    keypoints: np.ndarray
    """[all frames, joints, channels]; a missing point is NaN."""
    joints: list[str]
    channels: list[str]
    classes: list[str]
    lengths: np.ndarray
    labels: np.ndarray
    signers: np.ndarray
    splits: np.ndarray
    ids: np.ndarray
    aspect: np.ndarray | None = None

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.cumsum(self.lengths)

    def raw(self, row: int) -> dict[str, Any]:
        aspect = {} if self.aspect is None else {"aspect": float(self.aspect[row])}
        return {
            "keypoints": np.asarray(self.keypoints[self._ends[row] - self.lengths[row] : self._ends[row]]),
            "joints": self.joints,
            "channels": self.channels,
            **aspect,
        }

    @cached_property
    def has_square_units(self) -> bool:
        """Whether x and y are known to share a unit, being pixels or having an aspect. Judged on the first frames."""
        first = self.keypoints[:10_000, :, [name.lower() in ("x", "y") for name in self.channels]]
        return self.aspect is not None or bool((np.abs(first) >= LARGEST_FRACTION).mean() > 0.05)


def read_packed(path: Path) -> Clips:
    arrays = kdkit.read_npz(path)
    _accept_other_forms(arrays)
    if faults := list(_structure_faults(arrays)) or list(_value_faults(arrays)):
        raise kdkit.KdkitError("\n  ".join([f"{path} is not valid packed clips:", *faults]))
    return Clips(
        origin=str(path),
        keypoints=arrays["keypoints"],
        **{key: arrays[key].tolist() for key in _NAMES},
        lengths=arrays["lengths"].astype(np.int64),
        labels=arrays["labels"].astype(np.int64),
        signers=arrays["signers"].astype(np.int64),
        splits=np.array([_SPLIT_SPELLINGS[split.strip().lower()] for split in arrays["splits"].tolist()]),
        ids=arrays["ids"].astype(str),
        aspect=arrays.get("aspect"),
    )


def _accept_other_forms(arrays: dict[str, np.ndarray]) -> None:
    """One aspect for all clips, and signers by name."""
    if "aspect" in arrays and "lengths" in arrays and arrays["aspect"].ndim == 0:
        arrays["aspect"] = np.full(arrays["lengths"].shape, arrays["aspect"])
    if "signers" in arrays and arrays["signers"].dtype.kind == "U":
        numbers = np.unique(arrays["signers"], return_inverse=True)[1]
        arrays["signers"] = np.where(np.isin(arrays["signers"], ["", "-1"]), -1, numbers)


def _structure_faults(arrays: dict[str, np.ndarray]) -> Iterator[str]:
    if lacking := [key for key in ("format", "keypoints", *_NAMES, *_PER_CLIP) if key not in arrays]:
        yield f"it lacks {', '.join(lacking)}"
        return
    if arrays["format"].ravel().tolist() != [FORMAT]:
        yield f"its format is {arrays['format']}, and this kdkit reads {FORMAT}"
    for key, kinds in (_PER_CLIP | dict.fromkeys(_NAMES, "U") | {"aspect": "fiu"}).items():
        if key not in arrays:
            continue
        if arrays[key].ndim != 1 or arrays[key].dtype.kind not in kinds:
            what = {"U": "strings", "i": "integers", "f": "numbers"}[kinds[0]]
            yield f"`{key}` must be a list of {what}, not {arrays[key].dtype} of shape {arrays[key].shape}"
        elif key not in _NAMES and arrays[key].shape != arrays["lengths"].shape:
            yield f"`{key}` has {len(arrays[key])} values for {arrays['lengths'].size} clips"


def _value_faults(arrays: dict[str, np.ndarray]) -> Iterator[str]:
    keypoints, labels, ids = arrays["keypoints"], arrays["labels"], arrays["ids"]
    shape = (int(arrays["lengths"].sum()), len(arrays["joints"]), len(arrays["channels"]))
    if keypoints.shape != shape or keypoints.dtype.kind not in "fiu":
        yield f"`keypoints` is {keypoints.dtype} {keypoints.shape}, but `lengths`, `joints` and `channels` make {shape}"
    if not len(ids):
        yield "it has no clips"
    for key in (*_NAMES, "ids"):
        if repeated := [name for name, count in Counter(arrays[key].tolist()).items() if count > 1]:
            yield f"`{key}` repeats {kdkit.first_few(repeated)}"
    if unknown := [name for name in arrays["channels"].tolist() if name.lower() not in CHANNELS]:
        yield f"`channels` are among {', '.join(CHANNELS)}, not {kdkit.first_few(unknown)}"
    aspect = arrays.get("aspect", np.ones(len(ids)))
    wrong_clips = {
        "no frames": arrays["lengths"] < 1,
        f"a label outside its {len(arrays['classes'])} classes": (labels < 0) | (labels >= len(arrays["classes"])),
        "a split other than train, val or test": ~np.isin(
            np.char.lower(np.char.strip(arrays["splits"])), list(_SPLIT_SPELLINGS)
        ),
        "an `aspect` that is not a positive number": ~(np.isfinite(aspect) & (aspect > 0)),
    }
    for fault, wrong in wrong_clips.items():
        if wrong.any():
            yield f"clips with {fault}: {kdkit.first_few(ids[wrong], 20)}"
