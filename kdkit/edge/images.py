"""Decodes image files, for every data source that has them: here and on the device."""

from typing import Any

import numpy as np

IMAGE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
# Pillow hands some other formats to outside programs.
_FORMATS = ("JPEG", "MPO", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
MOST_PIXELS = 80_000_000


def decode_image(file: Any, upright: bool = True) -> np.ndarray:
    """[height, width, 3] of uint8, by default the way up that its camera noted. `file` is a path or a file."""
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as image:
            if image.format not in _FORMATS:
                raise ValueError("{} images are not read".format(image.format))
            if image.width * image.height > MOST_PIXELS:
                raise ValueError("it has more than {:,} pixels".format(MOST_PIXELS))
            turned = ImageOps.exif_transpose(image) if upright else image
            if turned.mode.startswith("I"):  # 16 bits, which converting would clip
                return np.repeat((np.asarray(turned) >> 8).astype(np.uint8)[:, :, None], 3, 2)
            return np.asarray(turned.convert("RGB"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        unknown = "cannot identify" in str(error)
        raise ValueError("it is empty, or not an image" if unknown else str(error)) from error
