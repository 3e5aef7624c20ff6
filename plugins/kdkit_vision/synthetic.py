"""Made-up images, for trying a recipe without a download."""

from typing import Annotated

import numpy as np
from pydantic import Field

from kdkit_vision.listing import Listing
from kdkit_vision.source import ImageSource

SIDE = 32
SHAPES = {
    "disc": lambda x, y: x**2 + y**2 < 1,
    "ring": lambda x, y: abs(np.hypot(x, y) - 0.85) < 0.2,
    "cross": lambda x, y: (np.minimum(abs(x), abs(y)) < 0.25) & (np.maximum(abs(x), abs(y)) < 1),
    "stripes": lambda x, y: (np.maximum(abs(x), abs(y)) < 1) & (np.sin(8 * y) > 0),
}


class SyntheticShapes(ImageSource):
    """SYNTHETIC 32-pixel images of four shapes, in random colours and places."""

    name = "synthetic_shapes"
    synthetic = True

    class Options(ImageSource.Options):
        count: Annotated[int, Field(ge=16, le=10**6)] = 400
        """Images in all; a fifth are for testing."""

    def list_images(self, task_kind: str) -> Listing:
        rows, names = range(self.options.count), list(SHAPES)
        splits = ["test" if row % 5 == 4 else "train" for row in rows]
        targets = [row % len(names) for row in rows]
        return Listing("synthetic shapes", [f"shape{row}" for row in rows], targets, splits, _draw, names)


def _draw(row: int) -> np.ndarray:
    generator = np.random.default_rng(row)
    down, across = (np.mgrid[:SIDE, :SIDE] - generator.uniform(13, 19, (2, 1, 1))) / generator.uniform(8, 12)
    inside = list(SHAPES.values())[row % len(SHAPES)](across, down)[..., None]
    image = np.where(inside, generator.uniform(140, 255, 3), generator.uniform(0, 100, 3))
    return (image + generator.normal(0, 12, image.shape)).clip(0, 255).astype(np.uint8)
