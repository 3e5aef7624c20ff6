"""Chooses one range of pixel values, and one background for transparent pixels, for a whole set of images."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Discriminator, Field, Tag

from kdkit.edge.images import WHITE, as_rgb
from kdkit.errors import KdkitError
from kdkit.idle_options import refuse_idle_option
from kdkit.interfaces.component import Options
from kdkit.interfaces.data_source import Workspace
from kdkit.store.decoded import Decoded

BLACK = 0
_NO_DATA = (-32768, -9999, 65535)  # the usual marks of a pixel that is absent or saturated
# A usual range is kept only if the images span this share of it. Less would leave too few of 256 levels.
LEAST_SPAN = 1 / 16


def _increasing(ends: list[float]) -> list[float]:
    if ends[0] >= ends[1]:
        raise ValueError("black must be below white")
    return ends


PixelRange = Annotated[
    Annotated[Literal["auto", "full"], Tag("named")]
    | Annotated[list[float], Field(min_length=2, max_length=2), AfterValidator(_increasing), Tag("own")],
    Discriminator(lambda value: "named" if isinstance(value, str) else "own"),
]
Background = Annotated[
    Annotated[Literal["auto"], Tag("named")] | Annotated[Annotated[int, Field(ge=0, le=255)] | None, Tag("own")],
    Discriminator(lambda value: "named" if isinstance(value, str) else "own"),
]


class PixelOptions(Options):
    pixel_range: PixelRange = "auto"
    """[black, white] in images of more than 8 bits. `auto` fits it to the data, and `full` is 0 to 65535."""
    background: Background = "auto"
    """The grey level behind transparent pixels. `auto` is 255, or 0 behind white ink; null ignores transparency."""


class DecodedImages(Decoded):
    """Images as RGB bytes. Deep or light transparent ones are decoded twice, since their scale depends on them all."""

    def __init__(
        self,
        options: PixelOptions,
        workspace: Workspace,
        origin: str,
        names: Sequence[str],
        read: Callable[[int], np.ndarray],
        contents: str | None = None,
        in_any_order: bool = True,
        finish: Callable[[np.ndarray], np.ndarray] = lambda image: image,
    ) -> None:
        """`read(row)` gives what `kdkit.read_pixels` does. The other arguments are those of `Decoded`."""

        def decode(pixel_range: list[float] | None, background: int | None) -> None:
            def as_kept(pixels: np.ndarray) -> np.ndarray:
                return finish(as_rgb(pixels, pixel_range or [0, 65535], background))

            key = repr([contents, pixel_range and list(map(float, pixel_range)), background])
            Decoded.__init__(self, workspace, origin, names, read, key, in_any_order, as_kept, _pixel_statistics)

        pixel_range = options.pixel_range if isinstance(options.pixel_range, list) else None
        decode(pixel_range, WHITE if options.background == "auto" else options.background)
        if pixel_range and np.isnan(self.statistics[:, 0]).all():
            refuse_idle_option(f"data.pixel_range has no effect, since {origin} has only images of 8 bits")
        pixel_range = pixel_range or _fitting_range(self.statistics, options.pixel_range == "full")
        if options.pixel_range == "auto" and pixel_range:
            spans = np.diff(self.statistics[:, :2])[:, 0]
            if (spans > 0).any() and np.quantile(spans[spans > 0], 0.25) < (pixel_range[1] - pixel_range[0]) / 64:
                raise KdkitError(
                    f"{origin}: its pixels run from {pixel_range[0]:g} to {pixel_range[1]:g}, which leaves many of its "
                    "images nearly blank. Save them on one scale, or choose the range with data.pixel_range"
                )
        background = _fitting_background(self.statistics) if options.background == "auto" else options.background
        decode(pixel_range, background)
        self.scale: dict[str, Any] = {"pixel_range": pixel_range, "background": background}
        """For the key `images` of the source's edge settings."""

    def fitted_options(self) -> dict[str, Any]:
        return self.scale | {"pixel_range": self.scale["pixel_range"] or "full"}


def _pixel_statistics(pixels: np.ndarray) -> list[float]:
    """Its extreme values unless it is uint8, whether it is float, and its brightness if it is partly transparent."""
    low = high = ink = math.nan
    if pixels.dtype != np.uint8:
        colours = pixels[:, :, :3] if pixels.ndim == 3 else pixels
        finite = colours[(np.abs(colours.astype(np.float64)) < 1e30) & ~np.isin(colours, _NO_DATA)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (low, high)
    elif pixels.ndim == 3 and pixels.shape[2] in (2, 4) and (alpha := pixels[:, :, -1]).min() < WHITE and alpha.any():
        ink = float(np.average(pixels[:, :, :-1].mean(2), weights=alpha))
    return [low, high, pixels.dtype.kind == "f", ink]


def _fitting_range(statistics: np.ndarray, integers_use_16_bits: bool) -> list[float] | None:
    """From every image's statistics. None if all are uint8."""
    if not len(deep := statistics[~np.isnan(statistics[:, 0])]):
        return None
    low, high, are_floats = float(deep[:, 0].min()), float(deep[:, 1].max()), deep[:, 2].any()
    if integers_use_16_bits and not are_floats:
        return [0, 65535]
    white = 1 if are_floats and high <= 1 else max(WHITE, 2 ** math.ceil(math.log2(max(high, 0) + 1)) - 1)
    is_whole = white == WHITE and not are_floats  # 8 bits in a wider type, which lose nothing
    return [0, white] if (low >= 0 and (is_whole or high - low >= LEAST_SPAN * white)) or low == high else [low, high]


def _fitting_background(statistics: np.ndarray) -> int:
    """White, unless what is drawn on the transparent ground is nearly white itself."""
    inks = statistics[~np.isnan(statistics[:, 3]), 3]
    return BLACK if len(inks) and np.median(inks) > 0.75 * WHITE else WHITE
