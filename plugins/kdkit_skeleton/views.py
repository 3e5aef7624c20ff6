"""Seeded views of normalised clips, made a batch at a time."""

import math
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

import kdkit
from kdkit_skeleton.layouts import Layout

Share = Annotated[float, Field(ge=0, le=1)]
Below1 = Annotated[float, Field(ge=0, lt=1)]


class _Changes(kdkit.Options):
    warp: Below1 = 0.4
    """The largest change of speed within the clip."""
    mirror: Share = 0.5
    """The chance of a mirror image, with left and right swapped."""
    rotate: Annotated[float, Field(ge=0, le=180)] = 15.0
    """Degrees in the image plane and, in 3-D, about the vertical too."""
    scale: Below1 = 0.2
    """The largest change of size, for each axis by itself."""
    shear: NonNegativeFloat = 0.15
    shift: NonNegativeFloat = 0.1
    jitter: NonNegativeFloat = 0.01
    """The standard deviation of the noise on each coordinate."""
    drop_frames: Below1 = 0.05
    """The chance that a frame loses all its joints."""
    drop_joints: Below1 = 0.03
    """The chance that a joint is missing throughout."""


class Augment(_Changes):
    """How far a view may differ from its clip; 0 turns a change off. Lengths are in shoulder widths."""

    crop: Below1 = 0.3
    """The largest share of the clip that is cut from its ends."""


class SentenceAugment(_Changes):
    """How far a view may differ from its sentence. None is cropped, which would lose glosses."""

    pace: Below1 = 0.2
    """The largest change of the whole sentence's length."""


def view_times(draws: kdkit.Draws, even: Tensor, warp: float, crop: float = 0.0) -> Tensor:
    """Where in its clip, from 0 to 1, each frame of each view falls. `even` is that for the plain input."""
    cut, start, bend = draws.uniform("time", 3).T[..., None]
    cut = cut * crop
    # Its slope stays within 1 +- warp, so time never runs backwards.
    warped = even + (2 * bend - 1) * warp * torch.sin(math.pi * even) / math.pi
    return (start * cut + (1 - cut) * warped).clamp(0, 1)


def view_joints(augment: _Changes, draws: kdkit.Draws, clips: Tensor, layout: Layout) -> Tensor:
    """Mirrors, moves, shakes and drops the points of [batch, frames, joints, coordinates + seen or confidence]."""
    batch, frames, joints, channels = clips.shape
    dimensions = channels - 1
    mirrored = draws.chance("mirror", augment.mirror if layout.mirror else 0.0)
    swapped = clips.index_select(2, kdkit.to_device(layout.mirrored_order(), clips.device))
    clips = torch.where(mirrored[:, None, None, None], swapped, clips)

    # [batch, channels, frames * joints] from here: long rows are what vector units are quick on.
    clips = clips.flatten(1, 2).transpose(1, 2).contiguous()
    transform = _affine(augment, draws, dimensions, mirrored)
    points = draws.uniform("shift", dimensions, 1, low=-augment.shift, high=augment.shift)
    for axis in range(dimensions):  # not a matrix product, which a GPU may round differently
        points = points + transform[:, :, axis, None] * clips[:, None, axis]
    if augment.jitter:
        points = points + augment.jitter * draws.normal("jitter", dimensions, frames * joints)
    dropped = draws.chance("frames", augment.drop_frames, frames, 1) | draws.chance(
        "joints", augment.drop_joints, 1, joints
    )
    seen = clips[:, -1:] * ~dropped.reshape(batch, 1, -1)
    return torch.cat([points * (seen > 0), seen], dim=1).unflatten(2, (frames, joints)).permute(0, 2, 3, 1)


def _affine(augment: _Changes, draws: kdkit.Draws, dimensions: int, mirrored: Tensor) -> Tensor:
    """[batch, dimensions, dimensions]: mirror and scale, then shear, then turn."""
    roll, yaw, shear, *scales = draws.uniform("affine", 3 + dimensions, low=-1.0).T
    matrix = torch.diag_embed(1 + augment.scale * torch.stack(scales, dim=1))
    matrix[:, 0, 0] *= 1 - 2 * mirrored.float()
    matrix[:, 0, 1] = augment.shear * shear
    for axis, turn in [(1, roll), (2, yaw)][: dimensions - 1]:
        angle = (turn * math.radians(augment.rotate))[:, None]
        x, other = matrix[:, 0].clone(), matrix[:, axis].clone()
        matrix[:, 0], matrix[:, axis] = angle.cos() * x - angle.sin() * other, angle.sin() * x + angle.cos() * other
    return matrix
