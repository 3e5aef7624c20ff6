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
from kdkit_skeleton.disturbances import DISTURBANCES, disturbed
from kdkit_skeleton.edge.formats import Hints
from kdkit_skeleton.edge.preparer import MOST_FRAMES
from kdkit_skeleton.edge.resample import blend, neighbours
from kdkit_skeleton.layouts import LayoutOption, fitting_layout, preparer_settings, resolve_layout
from kdkit_skeleton.views import Augment, view_joints, view_times

SAM_SLR_FRAMES = 150
AUTSL_SHOULDER_PIXELS = 93  # in SAM-SLR's 512-pixel frames, measured on one clip


class ClipSource(kdkit.DataSource):
    view_options = ("augment", "frames")
    disturbances = DISTURBANCES
    group_noun = "signer"
    time_axis = 2

    class Rendering(kdkit.Options):
        frames: Annotated[int, Field(ge=2, le=MOST_FRAMES)] | None = None
        units: Literal["shoulders", "sam_slr"] = "shoulders"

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
        self.rendering = self.Rendering()
        self.clips = clips = self.read(workspace)
        self._check_names()
        details = {"layout": self.layout.model_dump(), "dimensions": self.options.dimensions}
        self.spec = kdkit.DataSpec(clips.classes, details, self.rendering.model_dump())

        folder = workspace(self._normalise_into, self.contents)
        with np.load(folder / "index.npz") as index:
            self._lengths, digests, units = index["lengths"], index["digests"], index["units"]
        # Data that is already at AUTSL's scale is left exactly as it is.
        usual = float(np.median(units))
        self._pixels_per_unit = (
            units
            if 2 / 3 < usual / AUTSL_SHOULDER_PIXELS < 3 / 2
            else units * np.float32(AUTSL_SHOULDER_PIXELS / usual)
        )
        self._starts = np.cumsum(self._lengths) - self._lengths
        shape = (self._lengths.sum(), len(self.layout.joints), self.options.dimensions + 1)
        self._frames = np.asarray(np.memmap(folder / "frames.bin", np.float32, "r", shape=shape))
        self._confidences = np.asarray(np.memmap(folder / "confidences.bin", np.float16, "r", shape=shape[:2]))
        self.samples = kdkit.Samples(
            clips.ids,
            clips.labels.clip(0),
            self.splits(),
            clips.signers,
            digests,
            clips.labels >= 0,
            clips.signer_names,
        )

    @abstractmethod
    def read(self, workspace: kdkit.Workspace) -> Clips: ...

    def raw(self, row: int) -> dict[str, Any]:
        return self.clips.raw(row)

    def hints(self) -> Hints:
        """What a bundle should know in order to read files like the training data's."""
        return {}

    def splits(self) -> np.ndarray:
        return self.clips.splits

    def caveats(self, rows: dict[str, np.ndarray]) -> list[str]:
        if any((self.clips.signers[chosen] < 0).any() for chosen in rows.values()):
            return [
                "Some or all signers are unknown, so held-out clips may be by training signers: scores may be inflated."
            ]
        return super().caveats(rows)

    def edge(self) -> kdkit.Edge:
        if self.rendering.units != "shoulders":
            raise kdkit.KdkitError("a model that reads SAM-SLR's pixels can teach, but a bundle cannot prepare those")
        return kdkit.Edge(edge, self._settings())

    def _settings(self) -> dict[str, Any]:
        frames = self.rendering.frames or self.options.frames
        return preparer_settings(self.layout, self.clips, frames, self.options.dimensions, self.hints())

    def inputs(self, rows: np.ndarray, draws: kdkit.Draws | None, device: torch.device) -> torch.Tensor:
        in_pixels, last = self.rendering.units == "sam_slr", self._lengths[rows, None] - 1
        frames = self.rendering.frames or (SAM_SLR_FRAMES if in_pixels else self.options.frames)
        # SAM-SLR keeps a clip's own speed, and repeats it to fill the frames.
        times = np.arange(frames) % (last + 1) / last.clip(1) if in_pixels else np.linspace(0, 1, frames)
        if draws is not None:  # on the host, where the frames are
            times = view_times(self.options.augment, draws.on("cpu"), torch.from_numpy(times)).numpy()
        before, after, fraction = neighbours(times, last)
        before, after = before + self._starts[rows, None], after + self._starts[rows, None]
        pair = [self._frames.take(chosen, axis=0) for chosen in (before, after)]
        clips = blend(*(torch.from_numpy(array).to(device) for array in (*pair, fraction)))
        if in_pixels:
            nearer = np.where(fraction[..., 0, 0] < 0.5, before, after)
            clips[..., -1] *= torch.from_numpy(self._confidences.take(nearer, axis=0)).to(device)
        if draws is not None:
            clips = view_joints(self.options.augment, draws, clips, self.layout)
        elif self.disturbance:
            clips = disturbed(clips, *self.disturbance, kdkit.Draws(0, rows, 0, device), self.layout)
        if in_pixels:
            clips[..., :-1] *= torch.from_numpy(self._pixels_per_unit[rows]).to(device)[:, None, None, None]
        return clips.permute(0, 3, 1, 2).contiguous().unsqueeze(4)

    def _check_names(self) -> None:
        clips = self.clips
        if lacking := [name for name in self.layout.joints if name.lower() not in map(str.lower, clips.joints)]:
            raise kdkit.KdkitError(
                f"{clips.origin} lacks the joints {kdkit.first_few(lacking)}; it has {kdkit.first_few(clips.joints)}. "
                f"Set data.layout to one that fits: {fitting_layout(clips.joints) or 'your own'}"
            )
        if lacking := [axis for axis in "xyz"[: self.options.dimensions] if axis not in map(str.lower, clips.channels)]:
            raise kdkit.KdkitError(
                f"{clips.origin} has the channels {', '.join(clips.channels)}, "
                f"but data.dimensions: {self.options.dimensions} needs {', '.join(lacking)} too"
            )

    def _normalise_into(self, folder: Path) -> None:
        preparer, clips = edge.Preparer(self._settings()), self.clips
        lengths, digests, units, faults = [], [], [], []
        with (
            (folder / "frames.bin").open("wb") as frames,
            (folder / "confidences.bin").open("wb") as confidences,
            kdkit.track("Preparing clips", len(clips.ids)) as advance,
        ):
            for row, name in enumerate(clips.ids):
                advance()
                try:
                    clip, confidence, unit = preparer.measure(clips.raw(row))
                except ValueError as error:
                    faults.append(f"{name}: {error}")
                    continue
                frames.write(clip.tobytes())
                confidences.write(confidence.astype(np.float16).tobytes())
                lengths.append(len(clip))
                digests.append(hashlib.sha256(clip.tobytes()).digest()[:16])
                units.append(unit)
        if faults:
            raise kdkit.KdkitError("\n  ".join([f"{clips.origin} has clips that cannot be used:", *faults]))
        np.savez(
            folder / "index.npz", lengths=lengths, digests=np.array(digests, "S16"), units=np.array(units, np.float32)
        )
