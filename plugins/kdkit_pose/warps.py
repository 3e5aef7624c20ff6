"""Seeded scale, rotation and flip, and the warp itself, for a whole batch."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

import kdkit

Share = Annotated[float, Field(ge=0, le=1)]


class Augment(kdkit.Options):
    """How far a view may differ from its box; 0 turns a change off."""

    scale: Annotated[float, Field(ge=0, lt=1)] = 0.25
    """The deviation of the box's size, and its largest change."""
    rotate: Annotated[float, Field(ge=0, le=180)] = 30.0
    """The deviation of the turn, in degrees. It is at most twice that."""
    rotate_chance: Share = 0.6
    flip: Share = 0.5
    """The chance of a mirror image, with left and right swapped. Without such pairs of joints there is none."""


def varied(
    transforms: np.ndarray, size: Sequence[int], augment: Augment, draws: kdkit.Draws, flips: bool
) -> np.ndarray:
    """Each of [batch, 2, 3] transforms, scaled, turned and mirrored about the input's centre."""
    grow, turn = draws.normal("warp", 2).double().numpy().T
    scale = 1 + augment.scale * grow.clip(-1, 1)
    angle = np.radians(augment.rotate * turn.clip(-2, 2)) * draws.chance("turn", augment.rotate_chance).numpy()
    mirror = 1 - 2 * draws.chance("flip", augment.flip * flips).numpy()
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    linear = transforms[:, :, :2] @ np.stack([cos * mirror, -sin, sin * mirror, cos], 1).reshape(-1, 2, 2)
    centre = (np.array(size[::-1]) - 1) / 2
    offset = transforms[:, :, 2] + (transforms[:, :, :2] - linear) @ centre
    return np.concatenate([linear, offset[..., None]], 2)


def warped(images: Sequence[np.ndarray], transforms: np.ndarray, size: Sequence[int], device: torch.device) -> Tensor:
    """[batch, 3, height, width] from 0 to 255. Only the part of each image that its view touches is copied.

    Each is sampled on its own. On a canvas that the batch shared, rounding would tie a view to the others in its batch,
    and a teacher's stored outputs would differ from its live ones.
    """
    height, width = size
    corners = transforms @ np.array([[0, width - 1, 0, width - 1], [0, 0, height - 1, height - 1], [1, 1, 1, 1]])
    starts, ends = np.floor(corners.min(2)).astype(int).clip(0), np.ceil(corners.max(2)).astype(int).clip(0) + 1
    windows = [image[y0:y1, x0:x1] for image, (x0, y0), (x1, y1) in zip(images, starts, ends, strict=True)]
    windows = [window if window.size else np.zeros((1, 1, 3), np.uint8) for window in windows]
    # From the input's pixels to grid_sample's -1 to 1 across the window.
    per_pixel = 2 / np.array([window.shape[1::-1] for window in windows])
    linear, offset = transforms[:, :, :2] * per_pixel[..., None], (transforms[:, :, 2] - starts + 0.5) * per_pixel - 1
    along_x, along_y, origin = (
        kdkit.to_device(a, device, torch.float32) for a in (linear[..., 0], linear[..., 1], offset)
    )
    across = origin[:, None] + torch.arange(width, device=device)[:, None] * along_x[:, None]
    down = (torch.arange(height, device=device)[:, None] * along_y[:, None]).repeat(1, 1, width)
    grids = (across.flatten(1)[:, None] + down).unflatten(2, (width, 2)).split(1)
    pixels = kdkit.to_device(np.concatenate([window.ravel() for window in windows]), device)  # one copy to a GPU
    parts = zip(pixels.split([window.size for window in windows]), windows, grids, strict=True)
    return torch.cat(
        [
            F.grid_sample(flat.view(1, *window.shape).float().permute(0, 3, 1, 2), grid, align_corners=False)
            for flat, window, grid in parts
        ]
    )
