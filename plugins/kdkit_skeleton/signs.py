"""Clips of one sign each, spread over a fixed number of frames."""

from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat

import kdkit
from kdkit_skeleton.disturbances import disturbed
from kdkit_skeleton.edge.preparer import MOST_FRAMES
from kdkit_skeleton.source import ClipSource
from kdkit_skeleton.views import Augment, view_times

SAM_SLR_FRAMES = 150
AUTSL_SHOULDER_PIXELS = 93  # in SAM-SLR's 512-pixel frames, measured on one clip


class SignSource(ClipSource):
    view_options = ("augment", "frames")

    class Rendering(kdkit.Options):
        frames: Annotated[int, Field(ge=2, le=MOST_FRAMES)] | None = None
        units: Literal["shoulders", "sam_slr"] = "shoulders"
        noise: NonNegativeFloat = 0.0
        """Noise on this model's views alone. Each view draws its deviation from 0 to this."""

    class Options(ClipSource.Options):
        frames: Annotated[int, Field(ge=2, le=MOST_FRAMES)] = 32
        """Every clip is resampled to this length."""
        augment: Augment = Augment()

    def __init__(self, options: Any, workspace: kdkit.Workspace) -> None:
        super().__init__(options, workspace)
        self.spec = replace(self.spec, input_lengths={"frames": [self.time_axis, self.options.frames]})

    def edge(self) -> kdkit.Edge:
        if self.rendering.units != "shoulders":
            raise kdkit.KdkitError("a model that reads SAM-SLR's pixels can teach, but a bundle cannot prepare those")
        return super().edge()

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"frames": self.rendering.frames or self.options.frames}

    def inputs(self, rows: np.ndarray, draws: kdkit.Draws | None, device: torch.device) -> torch.Tensor:
        in_pixels, last = self.rendering.units == "sam_slr", self.lengths[rows, None] - 1
        frames = self.rendering.frames or (SAM_SLR_FRAMES if in_pixels else self.options.frames)
        # SAM-SLR keeps a clip's own speed, and repeats it to fill the frames.
        times = np.arange(frames) % (last + 1) / last.clip(1) if in_pixels else np.linspace(0, 1, frames)
        if draws is not None:  # on the host, where the frames are
            augment = self.options.augment
            times = view_times(draws.on("cpu"), torch.from_numpy(times), augment.warp, augment.crop).numpy()
        clips = self.varied(self.frames_at(rows, times, device, with_confidence=in_pixels), rows, draws)
        if draws is not None and self.rendering.noise:
            deviations = draws.uniform("noisiness", 1, 1, 1, high=self.rendering.noise)
            clips = disturbed(clips, "noise", deviations, draws, self.layout)
        if in_pixels:
            clips[..., :-1] *= kdkit.to_device(self._pixels_per_unit[rows], device)[:, None, None, None]
        return self.laid_out(clips)

    @cached_property
    def _pixels_per_unit(self) -> np.ndarray:
        """Data that is already at AUTSL's scale is left exactly as it is."""
        factor = AUTSL_SHOULDER_PIXELS / float(np.median(self.units))
        return self.units if 2 / 3 < factor < 3 / 2 else self.units * np.float32(factor)
