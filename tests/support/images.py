"""Small images on disk."""

from pathlib import Path

import numpy as np
from PIL import Image

COLOURS = {"cat": (200, 40, 40), "dog": (40, 200, 40), "owl": (40, 40, 200)}


def write_image(path, colour, seed=0, shape=(20, 24)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = (np.random.default_rng(seed).integers(-30, 30, (*shape, 3)) + colour).astype(np.uint8)
    Image.fromarray(pixels).save(path)
    return pixels


def class_folders(root="pets", splits=("",), count=6):
    """Gives (path from `root`, class, split) for each image."""
    rows = [
        (Path(split, name, f"{name}{Path(split).name}{number}.png").as_posix(), name, split)
        for split in splits
        for name in COLOURS
        for number in range(count)
    ]
    for seed, (file, name, _) in enumerate(rows):
        write_image(Path(root, file), COLOURS[name], seed)
    return rows
