"""Brings every clip to one set of joints and channels, and appends it to a file."""

from collections import Counter
from typing import IO, Any

import numpy as np

import kdkit
from kdkit_skeleton.edge import Preparer
from kdkit_skeleton.edge.formats import Clip
from kdkit_skeleton.edge.selector import are_fractions
from kdkit_skeleton.reading.account import Account
from kdkit_skeleton.reading.matching import Entry
from kdkit_skeleton.reading.options import FileOptions

_RARELY_USED = ("face_", "unused_", "pose_world_")


class Writer:
    def __init__(
        self, file: IO[bytes], needed: list[str], options: FileOptions, usual: Clip | None, account: Account
    ) -> None:
        self.entries: list[Entry] = []
        self.bad: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        """Sound clips that their own file sets aside, with the cause."""
        self._account = account
        self.formats: Counter[str] = Counter()
        self._file, self._needed, self._usual = file, [name.lower() for name in needed], usual
        self._aspect, self._fps = options.aspect, options.fps
        self._estimators: set[str] = set()
        self._joints: list[str] = []
        self._channels: list[str] = []
        self._columns: dict[tuple[Any, ...], tuple[np.ndarray, np.ndarray]] = {}
        self._about: list[tuple[int, float, float]] = []

    def add(self, name: str, clip: Clip) -> None:
        self._account.options_used.update(clip.get("options_used", ()))
        for kind, names in clip.get("not_read", {}).items():
            self._account.pass_over(kind, names)
        if "left_out" in clip:
            self.left_out[name] = clip["left_out"]
            return
        try:
            if "fault" in clip:
                raise ValueError(clip["fault"])
            points, aspect = self._conformed(clip), clip.get("aspect")
            aspect = (self._aspect or np.nan) if aspect is None else float(aspect)
            fps, split = Preparer.own_fps(clip) or self._fps or np.nan, clip.get("split")
            if split is not None and not kdkit.split_named(str(split)):
                raise ValueError(f"its `split` is train, val or test, not '{split}'")
        except (ValueError, TypeError) as error:
            self.bad[name] = str(error)
            return
        self._file.write(points.data)
        fractions = are_fractions(points[:, :, :2])
        self._about.append((len(points), aspect if fractions else 1.0, fps))
        lacks = {"aspect": fractions and clip.get("aspect") is None, "fps": clip.get("fps") is None}
        self._account.options_used.update(key for key in lacks if lacks[key])
        self.entries.append(
            Entry(
                name, None if clip.get("label") is None else str(clip["label"]), split and kdkit.split_named(str(split))
            )
        )
        self.formats[clip["format"]] += 1
        if clip.get("estimator") is not None:
            self._estimators.add(str(clip["estimator"]))

    def _conformed(self, clip: Clip) -> np.ndarray:
        if not self._joints:
            usual = self._usual or clip
            self._joints = [
                n for n in map(str.lower, usual["joints"]) if n in self._needed or not n.startswith(_RARELY_USED)
            ]
            self._channels = [name for name in ("x", "y", "z", "confidence") if name in usual["channels"]]
        if (key := (tuple(clip["joints"]), tuple(clip["channels"]))) not in self._columns:
            self._columns[key] = self._find_columns(list(map(str.lower, key[0])), list(key[1]))
        (columns, needed), values = self._columns[key], np.asarray(clip["keypoints"], np.float32)
        filler = np.broadcast_to(np.array([np.nan, 1], np.float32), (len(values), 2))
        points = np.concatenate([values.reshape(len(values), -1), filler], 1).take(columns, 1)
        if len(needed) and np.isnan(points[:, needed, 0]).all():
            raise ValueError("none of the layout's joints is seen in any frame")
        return points

    def _find_columns(self, joints: list[str], channels: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """In a flattened frame, followed by a NaN for what the clip lacks and a 1 for a confidence that it lacks."""
        if lacking := [name for name in self._needed or self._joints if name not in joints and name in self._joints]:
            raise ValueError(f"unlike the other clips, it lacks the joints {kdkit.first_few(lacking, 3)}")

        def column(joint: str, channel: str) -> int:
            if joint in joints and channel in channels:
                return joints.index(joint) * len(channels) + channels.index(channel)
            return -1 if channel == "confidence" else -2

        needed = [number for number, name in enumerate(self._joints) if name in self._needed]
        return np.array([[column(j, c) for c in self._channels] for j in self._joints]), np.array(needed, int)

    def arrays(self) -> dict[str, Any]:
        lengths, aspects, rates = np.array(self._about).T
        if np.isnan(aspects).any() and not np.isnan(aspects).all():
            unknown = (entry.id for entry, aspect in zip(self.entries, aspects, strict=True) if np.isnan(aspect))
            raise kdkit.KdkitError(
                f"unlike the other clips, {kdkit.first_few(unknown)} are fractions of a frame; give data.aspect"
            )
        if repeated := [name for name, count in Counter(entry.id for entry in self.entries).items() if count > 1]:
            raise kdkit.KdkitError(f"several clips have the name {kdkit.first_few(repeated)}")
        self._file.flush()
        shape = (int(lengths.sum()), len(self._joints), len(self._channels))
        return {
            "keypoints": np.memmap(self._file, np.float32, "r", shape=shape),
            "joints": self._joints,
            "channels": self._channels,
            "lengths": lengths.astype(np.int64),
            "ids": [entry.id for entry in self.entries],
            "splits": [entry.split or "train" for entry in self.entries],
            "signers": np.array([entry.signer or "" for entry in self.entries], str),
            **({"estimator": ", ".join(sorted(self._estimators))} if self._estimators else {}),
            **({} if np.isnan(aspects).any() else {"aspect": aspects}),
            **({} if np.isnan(rates).all() else {"fps": np.where(np.isnan(rates), np.nanmedian(rates), rates)}),
        }
