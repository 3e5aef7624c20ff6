"""What every source of keypoint clips shares: normalised clips in the store, and batches of views from them."""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field

import kdkit
from kdkit_skeleton import edge
from kdkit_skeleton.clips import Clips
from kdkit_skeleton.edge.preparer import MOST_FRAMES
from kdkit_skeleton.edge.resample import blend, neighbours
from kdkit_skeleton.layouts import LayoutOption, resolve_layout
from kdkit_skeleton.views import Augment, view_joints, view_times


class ClipSource(kdkit.DataSource):
    view_options = ("augment", "frames")
    time_axis = 2

    class Options(kdkit.Options):
        layout: LayoutOption = "sign27"
        """`sign27`, `hands20`, or your own joints and edges."""
        frames: Annotated[int, Field(ge=2, le=MOST_FRAMES)] = 32
        """Every clip is resampled to this length."""
        dimensions: Literal[2, 3] = 2
        """3 also reads the `z` channel."""
        augment: Augment = Augment()

    def __init__(self, options: Any, workspace: kdkit.Workspace) -> None:
        super().__init__(options, workspace)
        self.layout = resolve_layout(self.options.layout)
        self.clips = clips = self.read()
        self._check_names()
        details = {"layout": self.layout.model_dump(), "dimensions": self.options.dimensions}
        self.spec = kdkit.DataSpec(clips.classes, details)

        folder = workspace(self._normalise_into)
        self._lengths = np.load(folder / "lengths.npy")
        self._starts = np.cumsum(self._lengths) - self._lengths
        shape = (self._lengths.sum(), len(self.layout.joints), self.options.dimensions + 1)
        self._frames = np.asarray(np.memmap(folder / "frames.bin", np.float32, "r", shape=shape))
        digests = np.load(folder / "digests.npy")
        self.samples = kdkit.Samples(clips.ids, clips.labels, clips.splits, clips.signers, digests)

    @abstractmethod
    def read(self) -> Clips: ...

    def raw(self, row: int) -> dict[str, Any]:
        return self.clips.raw(row)

    def edge(self) -> kdkit.Edge:
        layout, clips = self.layout, self.clips
        anchors, hands = layout.indices(layout.anchors), layout.hands()
        # Two mirror-image hands and nothing else: no body says which is which.
        loose = len(hands) == 2 and layout.mirrored_order()[anchors[0]] == anchors[1]
        loose = loose and sum(map(len, hands)) == len(layout.joints)
        settings = {
            "frames": self.options.frames,
            "dimensions": self.options.dimensions,
            "joints": layout.joints,
            "bones": layout.bones(),
            "reference": layout.reference and layout.indices(layout.reference),
            "hand_joints": [joint for hand in hands for joint in hand],
            "loose_hands": anchors if loose else None,
            "mirrored_order": layout.mirrored_order(),
            "source": {"joints": clips.joints, "channels": clips.channels, "square": clips.has_square_units},
        }
        return kdkit.Edge(edge, settings)

    def inputs(self, rows: np.ndarray, draws: kdkit.Draws | None, device: torch.device) -> torch.Tensor:
        times = np.linspace(0, 1, self.options.frames)
        if draws is not None:  # on the host, where the frames are
            times = view_times(self.options.augment, draws.on("cpu"), torch.from_numpy(times)).numpy()
        before, after, fraction = neighbours(times, self._lengths[rows, None] - 1)
        pair = [self._frames.take(frames + self._starts[rows, None], axis=0) for frames in (before, after)]
        clips = blend(*(torch.from_numpy(array).to(device) for array in (*pair, fraction)))
        if draws is not None:
            clips = view_joints(self.options.augment, draws, clips, self.layout)
        return clips.permute(0, 3, 1, 2).contiguous().unsqueeze(4)

    def _check_names(self) -> None:
        clips = self.clips
        if lacking := [name for name in self.layout.joints if name.lower() not in map(str.lower, clips.joints)]:
            raise kdkit.KdkitError(
                f"{clips.origin} lacks the joints {kdkit.first_few(lacking)}; it has {kdkit.first_few(clips.joints)}. "
                "Set data.layout to one that fits: sign27, hands20 or your own"
            )
        if lacking := [axis for axis in "xyz"[: self.options.dimensions] if axis not in map(str.lower, clips.channels)]:
            raise kdkit.KdkitError(
                f"{clips.origin} has the channels {', '.join(clips.channels)}, "
                f"but data.dimensions: {self.options.dimensions} needs {', '.join(lacking)} too"
            )

    def _normalise_into(self, folder: Path) -> None:
        preparer, clips = edge.Preparer(self.edge().settings), self.clips
        lengths, digests, faults = [], [], []
        with (folder / "frames.bin").open("wb") as file, kdkit.track("Preparing clips", len(clips.ids)) as advance:
            for row, name in enumerate(clips.ids):
                advance()
                try:
                    clip = preparer.normalise(clips.raw(row))
                except ValueError as error:
                    faults.append(f"{name}: {error}")
                    continue
                file.write(clip.tobytes())
                lengths.append(len(clip))
                digests.append(hashlib.sha256(clip.tobytes()).digest()[:16])
        if faults:
            raise kdkit.KdkitError("\n  ".join([f"{clips.origin} has clips that cannot be used:", *faults]))
        np.save(folder / "lengths.npy", lengths)
        np.save(folder / "digests.npy", np.array(digests, "S16"))
