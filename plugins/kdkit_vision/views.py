"""Seeded views of images, made a batch at a time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import Discriminator, Field, NonNegativeFloat, Tag, model_validator
from torch import Tensor
from torch.nn import functional as F

import kdkit
from kdkit_vision.edge.resample import SUPPORT, is_kept_whole, plain_region, resampling_weights, sides_of

Share = Annotated[float, Field(ge=0, le=1)]

_TO_YIQ = torch.tensor([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = torch.linalg.inv(_TO_YIQ)
BLUR_SIGMAS = (0.1 / 224, 2.0 / 224)  # SimCLR's, as shares of the side


class Augment(kdkit.Options):
    """How far a view may differ from its image; 0 turns a change off."""

    crop: Annotated[float, Field(ge=0, lt=1)] = 0.65
    """The largest share of the area that is cut away."""
    stretch: Annotated[float, Field(ge=0, le=3)] = 1 / 3
    """How much longer one side of the crop may be than the other."""
    flip: Share = 0.5
    """The chance of a mirror image."""
    jitter: Share = 0.8
    """The chance that the next four apply."""
    brightness: Share = 0.2
    contrast: Share = 0.2
    saturation: Share = 0.2
    hue: Annotated[NonNegativeFloat, Field(le=0.5)] = 0.0
    """The largest turn, as a share of the colour circle."""
    grey: Share = 0.0
    """The chance of losing all colour."""
    blur: Share = 0.0
    """The chance of a Gaussian blur, whose deviation is up to 0.9% of the side."""
    mixup: Share = 0.0
    """The chance that another training image is blended in, for up to half."""
    cutmix: Share = 0.0
    """The chance that a patch of one is pasted in instead, over up to half of the area."""

    @model_validator(mode="after")
    def _blends_are_chances(self) -> Self:
        if self.mixup + self.cutmix > 1:
            raise ValueError("`mixup` and `cutmix` are chances, which add up to 1 at most")
        return self


AugmentOption = Annotated[
    Annotated[Literal["auto", "simclr", "moco"], Tag("named")] | Annotated[Augment, Tag("own")],
    Discriminator(lambda value: "named" if isinstance(value, str) else "own"),
]


def named_augment(name: str, size: int) -> Augment:
    """As published; SimCLR halves its colour changes for images as small as CIFAR's, and does not blur them."""
    jitter = 0.8 if name == "simclr" and size > 32 else 0.4
    colours = {"brightness": jitter, "contrast": jitter, "saturation": jitter, "hue": jitter / 4, "grey": 0.2}
    return Augment(crop=0.92 if name == "simclr" else 0.8, blur=0.5 if size > 32 else 0.0, **colours)


@dataclass(frozen=True)
class Look:
    """What is drawn for each view, in terms that hold at any size."""

    crop: Tensor
    """[batch, 4]: the area's share, the log of its width over its height, and where it lies down and across."""
    flipped: Tensor
    sigma: Tensor | None
    colour: Tensor
    """[batch, 3, 3]."""
    contrast: Tensor
    whole_if: tuple[Any, float | None]
    """The data's own `size` and `crop_up_to`, so that every model sees the same part of an image."""

    @classmethod
    def drawn(cls, augment: Augment, draws: kdkit.Draws, purpose: str, whole_if: tuple[Any, float | None]) -> Look:
        area, ratio, down, across, flip, jitter, grey, blur, sigma, *tints = draws.uniform(purpose, 13).T
        brightness, contrast, saturation, hue = ((2 * tint - 1) * (jitter < augment.jitter) for tint in tints)
        gain, angle = 1 + brightness * augment.brightness, hue * augment.hue * 2 * math.pi
        chroma = gain * (1 + saturation * augment.saturation) * (grey >= augment.grey)
        cos, sin, zero = chroma * angle.cos(), chroma * angle.sin(), torch.zeros_like(gain)
        in_yiq = torch.stack([gain, zero, zero, zero, cos, -sin, zero, sin, cos], 1).view(-1, 3, 3)
        return cls(
            torch.stack([1 - area * augment.crop, (2 * ratio - 1) * math.log1p(augment.stretch), down, across], 1),
            flip < augment.flip,
            (BLUR_SIGMAS[0] + sigma * (BLUR_SIGMAS[1] - BLUR_SIGMAS[0])) * (blur < augment.blur)
            if augment.blur
            else None,
            kdkit.to_device(_FROM_YIQ, gain.device) @ in_yiq @ kdkit.to_device(_TO_YIQ, gain.device),
            1 + contrast * augment.contrast,
            whole_if,
        )

    def __getitem__(self, chosen: Tensor) -> Look:
        picked: dict[str, Any] = {name: x[chosen] for name, x in vars(self).items() if torch.is_tensor(x)}
        return replace(self, **picked)


def render(images: Sequence[np.ndarray], rendering: dict[str, Any], look: Look | None, device: torch.device) -> Tensor:
    """[batch, 3, height, width] in RGB from 0 to 255: views or, without a `look`, plain inputs."""
    by_shape = defaultdict(list)
    for position, image in enumerate(images):
        by_shape[image.shape].append(position)
    parts = []
    for positions in by_shape.values():
        alike = kdkit.to_device(np.stack([images[position] for position in positions]), device).float().contiguous()
        parts.append(_resample(alike, rendering, look and look[kdkit.to_device(positions, device)]))
    order = kdkit.to_device(np.argsort(np.concatenate(list(by_shape.values()))), device)
    views = parts[0] if len(parts) == 1 else torch.cat(parts)[order]
    return _recolour(views, look) if look else views


def _resample(images: Tensor, rendering: dict[str, Any], look: Look | None) -> Tensor:
    """Picking whole rows of memory is quick, so images are kept as columns, and turned once between the two passes."""
    batch, _, width, height = images.shape
    if look:
        area, ratio, down, across = look.crop.T[..., None]
        ratio = ratio.exp() * (width / height if is_kept_whole(height, width, *look.whole_if) else 1)
        tall = (area * height * width / ratio).sqrt()
        fit = torch.minimum(height / tall, width / (tall * ratio)).clamp(max=1)
        passes = [(tall * ratio * fit, across), (tall * fit, down)]
    else:
        sides = plain_region(height, width, rendering)[::-1]
        passes = [(images.new_full((batch, 1), side), images.new_full((), 0.5)) for side in sides]
    interpolation = rendering["interpolation"]
    for number, ((side, where), size) in enumerate(zip(passes, sides_of(rendering["size"])[::-1], strict=True)):
        images = images.transpose(2, 3).contiguous() if number else images
        length, support = images.shape[2], SUPPORT[interpolation]
        along = (torch.arange(size, device=images.device) + 0.5) / size
        along = torch.where(look.flipped[:, None], 1 - along, along) if look and not number else along
        centres, reach = ((length - side) * where + side * along)[..., None], (side / size).clamp(min=1)[..., None]
        taps = torch.arange(math.ceil(2 * support * max(1, length / size)), device=images.device)
        pixels = (centres - support * reach + 0.5).floor() + taps
        middles = (pixels + 0.5).masked_fill((pixels < 0) | (pixels >= length), math.inf)
        images = _weighted_rows(images, pixels, resampling_weights(centres, middles, reach, interpolation))
        if look and look.sigma is not None:
            images = _blurred_rows(images, look.sigma * size)
    return images


def _blurred_rows(images: Tensor, sigma: Tensor) -> Tensor:
    size = images.shape[2]
    radius = math.ceil(2.5 * BLUR_SIGMAS[1] * size)
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    weights = (-0.5 * (offsets / sigma.clamp_min(1e-6)[:, None, None]) ** 2).softmax(2)
    weights = torch.where(weights > 1e-6, weights, 0)  # subnormal numbers would slow a CPU many times over
    return _weighted_rows(images, torch.arange(size, device=images.device)[:, None] + offsets, weights)


def _weighted_rows(images: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Each output row is a weighted sum of a few of its image's. `rows` and `weights` are [batch, outputs, taps]."""
    batch, channels, length, across = images.shape
    planes = torch.arange(batch * channels, device=images.device).view(batch, channels, 1, 1) * length
    indices = planes + rows.long().clamp(0, length - 1).unsqueeze(-3)
    weights = weights[:, None].expand(indices.shape).flatten(0, 2)
    sums = F.embedding_bag(indices.flatten(0, 2), images.view(-1, across), mode="sum", per_sample_weights=weights)
    return sums.view(batch, channels, -1, across)


def _recolour(views: Tensor, look: Look) -> Tensor:
    pixels, contrast = views.flatten(2), look.contrast[:, None, None]
    grey = (kdkit.to_device(_TO_YIQ[:1], views.device) @ look.colour) @ pixels.mean(2, keepdim=True)
    return torch.baddbmm((1 - contrast) * grey, contrast * look.colour, pixels).clamp_(0, 255).view_as(views)


@dataclass(frozen=True)
class Blend:
    """Mixup and CutMix. It is drawn on the host, which reads the partners."""

    share: Tensor
    is_patch: Tensor
    place: Tensor
    partner: Tensor
    """From 0 to 1: how far along the training rows the other image is."""

    @classmethod
    def drawn(cls, augment: Augment, draws: kdkit.Draws) -> Blend:
        kind, share, partner, finer, *place = draws.on("cpu").uniform("blend", 6).T
        share = share / 2 * (kind < augment.mixup + augment.cutmix)
        return cls(share, kind >= augment.mixup, torch.stack(place), partner.double() + (finer - 0.5) * 2**-23)

    def weights(self, chosen: np.ndarray, size: Sequence[int], device: torch.device) -> Tensor:
        """[chosen, 1, height, width]: the other image's part in each pixel. Its mean is `share` at any size."""
        share, is_patch, *place = (kdkit.to_device(x[chosen], device) for x in (self.share, self.is_patch, *self.place))
        side, spans = share.sqrt()[:, None], []
        for along, count in zip(place, size, strict=True):
            start, edges = along[:, None] * (1 - side), torch.arange(count, device=device) / count
            spans.append(
                (torch.minimum(edges + 1 / count, start + side) - torch.maximum(edges, start)).clamp(min=0) * count
            )
        patch = spans[0][:, :, None] * spans[1][:, None]
        return torch.where(is_patch[:, None, None], patch, share[:, None, None])[:, None]
