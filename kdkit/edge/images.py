"""Decodes image files, for every data source that has them: here and on the device."""

import re
from typing import Any, Optional, Sequence

import numpy as np

IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".dib", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".avifs", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".ppm", ".pgm", ".pbm", ".pnm", ".pfm"),
    *(".tga", ".pcx", ".dcx", ".qoi", ".psd", ".dds", ".sgi", ".rgb", ".rgba", ".bw", ".ras", ".ico", ".icns", ".cur"),
    *(".fit", ".fits", ".im", ".msp", ".pcd", ".pxr", ".xbm", ".xpm", ".blp", ".ftc", ".ftu", ".fli", ".flc", ".gbr"),
)
_RENDERED_ELSEWHERE = ("EPS", "WMF")  # Pillow hands these to outside programs
MOST_PIXELS = 80_000_000
WHITE = 255


def decode_image(file: Any, upright: bool = True) -> np.ndarray:
    """[height, width, 3] of uint8, by default the way up that its camera noted. `file` is a path or a file."""
    return as_rgb(read_pixels(file, upright))


def read_pixels(file: Any, upright: bool = True) -> np.ndarray:
    """As `decode_image`, but at the image's own depth, and with any transparency as a fourth channel."""
    from PIL import Image

    try:
        with Image.open(file) as image:
            if image.format in _RENDERED_ELSEWHERE:
                raise ValueError("{} images are not read".format(image.format))
            if image.width * image.height > MOST_PIXELS:
                raise ValueError("it has more than {:,} pixels".format(MOST_PIXELS))
            return _with_low_bytes(image, file, upright) if _is_deep_colour(image) else _pixels_of(image, upright)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        unknown = "cannot identify" in str(error)
        raise ValueError("it is empty, or not an image" if unknown else str(error)) from error


def as_rgb(image: Any, pixel_range: Optional[Sequence[float]] = None, background: Optional[int] = WHITE) -> np.ndarray:
    """[height, width, 3] of uint8, from a PIL image or from an array of 1 to 4 channels.

    `pixel_range` has the values of black and white in anything but uint8; without it, 16-bit images use all their
    levels. Transparent pixels take the grey level `background` or, if that is None, whatever colour they hide.
    """
    if hasattr(image, "convert"):
        image = read_pixels(image.filename) if _is_deep_colour(image) and image.filename else _pixels_of(image, True)
    pixels = np.asarray(image)
    pixels = pixels[:, :, None] if pixels.ndim == 2 else pixels
    is_scaled = pixels.dtype.kind in "fiu" and (pixel_range or (pixels.dtype.kind == "u" and pixels.itemsize <= 2))
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size or not is_scaled:
        raise ValueError(
            "an image is [height, width, 3] of uint8, not {} of {}".format(list(pixels.shape), pixels.dtype)
        )
    if pixels.dtype != np.uint8:
        deep, pixels = pixels, _as_bytes(pixels, *(pixel_range or (0, 65535)))
        if deep.dtype == np.uint16 and deep.shape[2] == 4:  # opacity has its own range
            pixels[:, :, 3] = deep[:, :, 3] >> 8
    if pixels.shape[2] % 2 == 0:
        pixels, alpha = pixels[:, :, :-1], pixels[:, :, -1:].astype(np.uint16)
        if background is not None:
            pixels = ((pixels * alpha + background * (255 - alpha) + 127) // 255).astype(np.uint8)
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, 2)


def _pixels_of(image: Any, upright: bool) -> np.ndarray:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image) if upright else image
    if image.mode.startswith(("I", "F")):  # converting would clip them
        pixels = np.asarray(image)
        fits = pixels.dtype.kind != "f" and pixels.min() >= 0 and pixels.max() < 2**16
        return pixels.astype(np.uint16) if fits else pixels  # Pillow gives some 16-bit files as 32-bit
    has_alpha = image.mode.endswith(("A", "a")) or "transparency" in image.info
    return np.asarray(image.convert("RGBA" if has_alpha else "RGB"))


def _is_deep_colour(image: Any) -> bool:
    return image.mode in ("RGB", "RGBA") and any(
        re.search("RGBA?;16[BLN]", str(tile[3])) for tile in getattr(image, "tile", None) or ()
    )


def _with_low_bytes(image: Any, file: Any, upright: bool) -> np.ndarray:
    """Pillow keeps only the high bytes of 16-bit colour. Told the other byte order, it gives the low ones."""
    from PIL import Image

    def swapped(mode: Any) -> Any:
        if not isinstance(mode, str):
            return (swapped(mode[0]), *mode[1:])
        return mode[:-1] + ("L" if mode.endswith("B") else "B")

    high = _pixels_of(image, upright)
    with Image.open(file) as again:
        again.tile = [type(tile)(*tile[:3], swapped(tile[3])) for tile in again.tile]
        return high.astype(np.uint16) << 8 | _pixels_of(again, upright)


def _as_bytes(pixels: np.ndarray, black: float, white: float) -> np.ndarray:
    above = np.nan_to_num(pixels.astype(np.float64)) - black
    if pixels.dtype.kind == "f":
        return np.round(above * (255 / (white - black))).clip(0, 255).astype(np.uint8)
    return np.floor(above * 256 / (white - black + 1)).clip(0, 255).astype(np.uint8)
