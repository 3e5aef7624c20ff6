"""What goes wrong with a pose estimator, for measuring robustness."""

from typing import Any

import torch
from torch import Tensor

import kdkit
from kdkit_skeleton.layouts import Layout

DISTURBANCES = {
    "noise": ("deviation of each coordinate, in shoulder widths", (0.025, 0.05, 0.1, 0.2)),
    "dropped joints": ("share of joints missing throughout", (0.1, 0.2, 0.4)),
    "a lost hand": ("share of the clip without one hand", (0.25, 0.5, 1.0)),
    "dropped frames": ("share of frames with nobody", (0.1, 0.25, 0.5)),
}


def disturbed(clips: Tensor, name: str, level: Any, draws: kdkit.Draws, layout: Layout) -> Tensor:
    """[batch, frames, joints, coordinates + seen]. What is lost at one level is lost at every higher one too."""
    _, frames, joints, channels = clips.shape
    if name == "noise":
        noise = level * draws.normal(name, frames, joints, channels - 1) * (clips[..., -1:] > 0)
        return torch.cat([clips[..., :-1] + noise, clips[..., -1:]], 3)
    if name == "a lost hand":
        hands = layout.hands() or [list(range(joints))]
        members = torch.tensor([[joint in hand for joint in range(joints)] for hand in hands], device=clips.device)
        which, where = draws.uniform(name, 2).T
        along = (torch.arange(frames, device=clips.device) + 0.5) / frames - (where * (1 - level))[:, None]
        lost = ((along >= 0) & (along <= level))[:, :, None] & members[(which * len(hands)).long()][:, None]
    else:
        lost = draws.chance(name, level, *((1, joints) if name == "dropped joints" else (frames, 1)))
    return clips * ~lost[..., None]
