"""Antialiased resampling, for NumPy arrays and torch tensors alike."""

from typing import Any, Dict, Tuple

SUPPORT = {"linear": 1, "cubic": 2}


def resampling_weights(centres: Any, pixels: Any, reach: Any, interpolation: str = "linear") -> Any:
    """[..., outputs, pixels]: how much each source pixel adds to each output. All three are in source pixels."""
    distance = abs(pixels - centres) / reach
    if interpolation == "linear":
        weights = (1 - distance).clip(0, 1)
    else:  # Keys' kernel with a = -0.5, as Pillow has it
        near, far = distance.clip(0, 1), distance.clip(1, 2)
        weights = (1.5 * near - 2.5) * near**2 + 1 - 0.5 * (far - 1) * (far - 2) ** 2
    return weights / weights.sum(-1)[..., None]


def sides_of(size: Any) -> Tuple[int, int]:
    """Height and width, from both or from the side of a square."""
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def is_kept_whole(height: int, width: int, size: Any, crop_up_to: Any) -> bool:
    """Whether the image or the input is too far from square for a crop."""
    return crop_up_to is not None and any(max(s) > crop_up_to * min(s) for s in ((height, width), sides_of(size)))


def plain_region(height: int, width: int, rendering: Dict[str, Any]) -> Tuple[float, float]:
    """The height and width of the central part of an image that becomes the plain input."""
    rows, columns = sides_of(rendering["size"])
    if is_kept_whole(height, width, rendering["size"], rendering["crop_up_to"]):
        return height * rendering["centre_crop"], width * rendering["centre_crop"]
    scale = rendering["centre_crop"] * min(height / rows, width / columns)
    return rows * scale, columns * scale
