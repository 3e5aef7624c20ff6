"""Keypoint clips in their own units, and the packed file that holds them."""

import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

import kdkit
from kdkit_skeleton.edge.formats.missing import origins_in, seen_points
from kdkit_skeleton.edge.selector import CHANNELS, LARGEST_FRACTION
from kdkit_skeleton.reading.options import FileOptions

FORMAT = 1
ASSUMED_FPS = 30.0
FRAMES_JUDGED = 5_000

_PER_CLIP = {"lengths": "iu", "labels": "iu", "signers": "iu", "splits": "U", "ids": "Uiu"}
_NAMES = ("joints", "channels", "classes")
_FOR_LOOSE_FILES = (
    *("labels", "class_names", "file_column", "label_column", "signer_pattern", "label_pattern"),
    *("joints", "channels", "protocol"),
)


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
    """-1 is none."""
    signers: np.ndarray
    splits: np.ndarray
    ids: np.ndarray
    aspect: np.ndarray | None = None
    fps: np.ndarray | None = None
    estimator: np.ndarray | None = None
    signer_names: np.ndarray | None = None

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.cumsum(self.lengths)

    def raw(self, row: int) -> dict[str, Any]:
        known = {key: float(values[row]) for key in ("aspect", "fps") if (values := getattr(self, key)) is not None}
        return {
            "keypoints": np.asarray(self.keypoints[self._ends[row] - self.lengths[row] : self._ends[row]]),
            "joints": self.joints,
            "channels": self.channels,
            **known,
        }

    @property
    def rates(self) -> np.ndarray:
        """Each clip's frames a second."""
        return np.full(len(self.ids), ASSUMED_FPS) if self.fps is None else self.fps

    @property
    def estimator_name(self) -> str | None:
        return None if self.estimator is None else ", ".join(map(str, np.unique(self.estimator))) or None

    def channel(self, name: str) -> int:
        return [channel.lower() for channel in self.channels].index(name)

    def _marks(self, points: np.ndarray) -> list[Any]:
        """x, y and confidence, which say whether a point is missing."""
        names = [CHANNELS[name.lower()] for name in self.channels]
        return [points[:, :, names.index(name)] if name in names else 1.0 for name in ("x", "y", "confidence")]

    @cached_property
    def origins(self) -> list[str]:
        """The joints that lie at (0, 0) because the coordinates are relative to them. Judged across the set."""
        frames = np.asarray(self.keypoints[:: max(1, len(self.keypoints) // FRAMES_JUDGED)])
        return origins_in(self.joints, *self._marks(frames))

    def seen(self, row: int) -> np.ndarray:
        """[frames, joints]."""
        return np.asarray(seen_points(self.joints, self.origins, *self._marks(self.raw(row)["keypoints"])))

    def save(self, file: IO[bytes]) -> None:
        """Uncompressed."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "origin"}
        np.savez(file, format=FORMAT, **{key: value for key, value in arrays.items() if value is not None})

    @cached_property
    def has_square_units(self) -> bool:
        """Whether x and y are known to share a unit, being pixels or having an aspect. Judged on the first frames."""
        first = self.keypoints[:10_000, :, [name.lower() in ("x", "y") for name in self.channels]]
        return self.aspect is not None or bool((np.abs(first) >= LARGEST_FRACTION).mean() > 0.05)


def is_packed(path: Path) -> bool:
    """Any .npz but one that plainly holds a single clip."""
    if path.suffix.lower() != ".npz" or not path.is_file():
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return bool({"lengths.npy", "labels.npy", "format.npy"} & set(archive.namelist()))
    except zipfile.BadZipFile:
        return True


def read_packed(path: Path, options: FileOptions | None = None, origin: str | None = None) -> Clips:
    """It does not read the keypoints, so it does not test their checksum; `kdkit.read_npz` does."""
    arrays = kdkit.read_npz(path, verify=False)
    if options:
        own = [*_FOR_LOOSE_FILES, *(key for key in ("aspect", "fps") if key in arrays)]
        if idle := [key for key in own if getattr(options, key)]:
            kdkit.refuse_idle_option(
                f"{path} is packed clips, which carry their own {'names' if idle[0] in _FOR_LOOSE_FILES else idle[0]}, "
                f"so data.{idle[0]} has no effect"
            )
        arrays = {key: np.array(value) for key in ("aspect", "fps") if (value := getattr(options, key))} | arrays
    _accept_other_forms(arrays)
    if faults := list(_structure_faults(arrays)) or list(_value_faults(arrays)):
        raise kdkit.KdkitError("\n  ".join([f"{path} is not valid packed clips:", *faults]))
    clips = Clips(
        origin=origin or str(path),
        keypoints=arrays["keypoints"],
        **{key: arrays[key].tolist() for key in _NAMES},
        lengths=arrays["lengths"].astype(np.int64),
        labels=arrays["labels"].astype(np.int64),
        signers=arrays["signers"].astype(np.int64),
        splits=_spelt_alike(arrays["splits"]),
        ids=arrays["ids"].astype(str),
        aspect=arrays.get("aspect"),
        fps=arrays.get("fps"),
        estimator=arrays.get("estimator"),
        signer_names=arrays.get("signer_names"),
    )
    if options and options.aspect and replace(clips, aspect=None).has_square_units:
        kdkit.refuse_idle_option(f"{path} has pixels, which are square, so data.aspect has no effect")
    return clips


def _spelt_alike(splits: np.ndarray) -> np.ndarray:
    words, inverse = np.unique(splits, return_inverse=True)
    return np.array([kdkit.split_named(word) or "" for word in words.tolist()], str)[inverse]


def _accept_other_forms(arrays: dict[str, np.ndarray]) -> None:
    """One aspect or rate for all clips, and signers by name."""
    for key in ("aspect", "fps"):
        if key in arrays and "lengths" in arrays and arrays[key].ndim == 0:
            arrays[key] = np.full(arrays["lengths"].shape, arrays[key])
    if "signers" in arrays and arrays["signers"].dtype.kind == "U":
        arrays["signer_names"] = arrays["signers"]
        numbers = np.unique(arrays["signers"], return_inverse=True)[1]
        arrays["signers"] = np.where(np.isin(arrays["signers"], ["", "-1"]), -1, numbers)


def _structure_faults(arrays: dict[str, np.ndarray]) -> Iterator[str]:
    if lacking := [key for key in ("format", "keypoints", *_NAMES, *_PER_CLIP) if key not in arrays]:
        yield f"it lacks {', '.join(lacking)}"
        return
    if arrays["format"].ravel().tolist() != [FORMAT]:
        yield f"its format is {arrays['format']}, and this kdkit reads {FORMAT}"
    for key, kinds in (_PER_CLIP | dict.fromkeys(_NAMES, "U") | {"aspect": "fiu", "fps": "fiu"}).items():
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
    aspect, fps = (arrays.get(key, np.ones(len(ids))) for key in ("aspect", "fps"))
    wrong_clips = {
        "no frames": arrays["lengths"] < 1,
        f"a label outside its {len(arrays['classes'])} classes": (labels < -1) | (labels >= len(arrays["classes"])),
        "a split other than train, val or test": _spelt_alike(arrays["splits"]) == "",
        "an `aspect` that is not a positive number": ~(np.isfinite(aspect) & (aspect > 0)),
        "an `fps` that is not a positive number": ~(np.isfinite(fps) & (fps > 0)),
    }
    for fault, wrong in wrong_clips.items():
        if wrong.any():
            yield f"clips with {fault}: {kdkit.first_few(ids[wrong], 20)}"
