"""Inputs derived from joint positions. They are a model's first layer, so they are exported with it."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kdkit_skeleton.layouts import Layout

Stream = Literal["joint", "bone", "local", "joint_motion", "bone_motion"]

# A hand is several times smaller than the body that sets the unit; this brings its offsets to a like size.
LOCAL_GAIN = 3.0


class Offsets(nn.Module):
    """Each joint minus another. An offset is zero, and unseen, where either end is missing."""

    picks: Tensor
    partners: Tensor

    def __init__(self, origins: Sequence[int | None]) -> None:
        super().__init__()
        # Products with constant matrices, because several edge runtimes have no gather.
        identity = torch.eye(len(origins))
        partners = identity[[joint if origin is None else origin for joint, origin in enumerate(origins)]]
        has_origin = torch.tensor([origin is not None for origin in origins])
        self.register_buffer("picks", identity - partners * has_origin[:, None], persistent=False)
        self.register_buffer("partners", partners, persistent=False)

    def forward(self, points: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
        both_seen = seen * F.linear(seen, self.partners)
        return F.linear(points, self.picks) * both_seen, both_seen


def motion(points: Tensor, seen: Tensor) -> Tensor:
    """The step to the next frame; zero on the last frame and across gaps."""
    next_points, next_seen = (torch.cat([x[:, :, 1:], x[:, :, -1:]], dim=2) for x in (points, seen))
    return (next_points - points) * (seen * next_seen)


class Streams(nn.Module):
    """[batch, coordinates + 1, frames, joints] to the named streams' coordinates, then the same last channel."""

    def __init__(self, names: Sequence[Stream], layout: Layout, coordinates: int) -> None:
        super().__init__()
        self.names = list(names)
        self.coordinates = coordinates
        self.channels = coordinates * len(names) + 1
        self.bones = Offsets(layout.parents())
        self.locals = Offsets(layout.anchor_of_each())

    def forward(self, clips: Tensor) -> Tensor:
        if self.names == ["joint"]:
            return clips
        points, seen = clips[:, : self.coordinates], clips[:, self.coordinates :]
        # Small differences of large coordinates do not survive bfloat16.
        with torch.autocast(clips.device.type, enabled=False):
            return torch.cat([*(self._stream(name, points, seen) for name in self.names), seen], dim=1)

    def _stream(self, name: Stream, points: Tensor, seen: Tensor) -> Tensor:
        if name == "local":
            return self.locals(points, seen)[0] * LOCAL_GAIN
        if name.startswith("bone"):
            points, seen = self.bones(points, seen)
        return motion(points, seen) if name.endswith("motion") else points


class SamSlrStream(nn.Module):
    """One stream as SAM-SLR's feeder gives it: differences of all three channels, centred on the nose's mean."""

    channels = 3

    def __init__(self, name: Stream, layout: Layout) -> None:
        super().__init__()
        self.name = name
        self.bones = Offsets(layout.parents())

    def forward(self, clips: Tensor) -> Tensor:
        with torch.autocast(clips.device.type, enabled=False):
            x = F.linear(clips, self.bones.picks) if self.name.startswith("bone") else clips
            x = motion(x, torch.ones_like(x)) if self.name.endswith("motion") else x
            nose = x[:, :2, :, :1].mean(2, keepdim=True)
            centring = nose if self.name == "joint" else F.pad(nose, (0, x.shape[3] - 1))
            return torch.cat([x[:, :2] - centring, x[:, 2:]], 1)
