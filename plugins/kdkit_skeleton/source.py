"""What every source of keypoint clips shares: normalised clips in the store, and frames from anywhere in them."""

import hashlib
from abc import abstractmethod
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

import kdkit
from kdkit_skeleton import edge
from kdkit_skeleton.clips import Clips
from kdkit_skeleton.disturbances import DISTURBANCES, disturbed
from kdkit_skeleton.edge.formats import Hints
from kdkit_skeleton.edge.resample import blend, neighbours
from kdkit_skeleton.edge.selector import estimator_mismatch
from kdkit_skeleton.edge.streaming.rest import Hands
from kdkit_skeleton.layouts import LayoutOption, fitting_layout, preparer_settings, resolve_layout
from kdkit_skeleton.puppet import made_up_clip
from kdkit_skeleton.views import view_joints

SIGN_SECONDS = (0.3, 5.0)  # beyond these, clips are surely not one sign each at the rate that they state


class ClipSource(kdkit.DataSource):
    """A subclass says where the clips come from, with `read`, and which of their moments make an input."""

    disturbances = DISTURBANCES
    group_noun = "signer"
    time_axis = 2

    class Options(kdkit.Options):
        layout: LayoutOption = "sign27"
        """`sign27`, `hands20`, `right_hand21`, `left_hand21`, or your own joints and edges."""
        dimensions: Literal[2, 3] = 2
        """3 also reads the `z` channel."""

    def __init__(self, options: Any, workspace: kdkit.Workspace) -> None:
        super().__init__(options, workspace)
        self.layout = resolve_layout(self.options.layout)
        self.rendering = self.Rendering()
        self.clips = clips = self.read(workspace)
        self._check_names()
        details = {"layout": self.layout.model_dump(), "dimensions": self.options.dimensions}
        display = {"estimator": clips.estimator_name, "square_units": clips.has_square_units}
        self.spec = kdkit.DataSpec(clips.classes, details, self.rendering.model_dump(), display)

        folder = workspace(self._normalise_into, self.contents)
        with np.load(folder / "index.npz") as index:
            self.lengths, self.units, digests = index["lengths"], index["units"], index["digests"]
            sources = index["sources"]
            self.raised_seconds = index["raised"] / clips.rates
        self.sign_seconds = float(np.median(self.raised_seconds))
        """How long the hands are usually raised for one sign, which sizes a stream's windows."""
        self._starts = np.cumsum(self.lengths) - self.lengths
        shape = (self.lengths.sum(), len(self.layout.joints), self.options.dimensions + 1)
        self._frames = kdkit.Rows(np.memmap(folder / "frames.bin", np.float32, "r", shape=shape))
        self._confidences = kdkit.Rows(np.memmap(folder / "confidences.bin", np.float16, "r", shape=shape[:2]))
        self.samples = kdkit.Samples(
            clips.ids,
            clips.labels.clip(0),
            self.splits(),
            clips.signers,
            digests,
            clips.labels >= 0,
            clips.signer_names,
            sources,
        )

    @abstractmethod
    def read(self, workspace: kdkit.Workspace) -> Clips: ...

    def raw(self, row: int) -> dict[str, Any]:
        return self.clips.raw(row)

    def synthetic_raw(self, generator: np.random.Generator) -> dict[str, Any]:
        dimensions, joints = self.options.dimensions, self.layout.joints
        clip = made_up_clip(self.layout, dimensions, generator)
        return {"keypoints": clip, "joints": joints, "channels": list("xyz"[:dimensions])}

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

    def differences(self, trained_on: kdkit.DataSpec) -> list[str]:
        found = [estimator_mismatch(self.clips.estimator_name, trained_on.display.get("estimator"))]
        if trained_on.display.get("square_units") == (not self.clips.has_square_units):
            lacking = "the model's training clips" if self.clips.has_square_units else "these clips"
            found.append(
                f"Only {lacking} are fractions of a frame of unknown shape, so the model sees stretched bodies "
                "unless that frame is square. Give them `data.aspect`."
            )
        return list(filter(None, found))

    def edge(self) -> kdkit.Edge:
        return kdkit.Edge(edge, self.settings() | {"sign_seconds": float(np.clip(self.sign_seconds, *SIGN_SECONDS))})

    def settings(self) -> dict[str, Any]:
        """The `Preparer`'s."""
        return preparer_settings(self.layout, self.clips, self.options.dimensions, self.hints())

    def frames_at(
        self, rows: np.ndarray, times: np.ndarray, device: torch.device, with_confidence: bool = False
    ) -> torch.Tensor:
        """[batch, frames, joints, coordinates + seen], at times from 0 to 1 in each clip."""
        before, after, fraction = neighbours(times, self.lengths[rows, None] - 1)
        before, after = before + self._starts[rows, None], after + self._starts[rows, None]
        clips = blend(
            self._frames.take(before, device), self._frames.take(after, device), kdkit.to_device(fraction, device)
        )
        if with_confidence:
            nearer = np.where(fraction[..., 0, 0] < 0.5, before, after)
            clips[..., -1] *= self._confidences.take(nearer, device)
        return clips

    def varied(self, clips: torch.Tensor, rows: np.ndarray, draws: kdkit.Draws | None) -> torch.Tensor:
        """As a view has them or, without draws, with the disturbance that is being measured."""
        if draws is not None:
            return view_joints(self.options.augment, draws, clips, self.layout)
        if self.disturbance:
            return disturbed(clips, *self.disturbance, kdkit.Draws(0, rows, 0, clips.device), self.layout)
        return clips

    @staticmethod
    def laid_out(clips: torch.Tensor) -> torch.Tensor:
        """[batch, coordinates + seen, frames, joints, 1], as the published models read it."""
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
        preparer, hands, clips = edge.Preparer(self.settings()), Hands(self.settings()), self.clips
        lengths, raised, digests, sources, units, faults = [], [], [], [], [], []
        with (
            (folder / "frames.bin").open("wb") as frames,
            (folder / "confidences.bin").open("wb") as confidences,
            kdkit.track("Preparing clips", len(clips.ids)) as advance,
        ):
            for row, name in enumerate(clips.ids):
                advance()
                try:
                    clip, confidence, unit = preparer.measure(raw := clips.raw(row))
                except ValueError as error:
                    faults.append(f"{name}: {error}")
                    continue
                frames.write(clip.tobytes())
                confidences.write(confidence.astype(np.float16).tobytes())
                lengths.append(len(clip))
                raised.append(hands.raised(clip).sum())
                digests.append(hashlib.sha256(clip.tobytes()).digest()[:16])
                sources.append(hashlib.sha256(raw["keypoints"].astype(np.float32).tobytes()).digest()[:16])
                units.append(unit)
        if faults:
            raise kdkit.KdkitError("\n  ".join([f"{clips.origin} has clips that cannot be used:", *faults]))
        np.savez(
            folder / "index.npz",
            lengths=lengths,
            raised=raised,
            digests=np.array(digests, "S16"),
            sources=np.array(sources, "S16"),
            units=np.array(units, np.float32),
        )
