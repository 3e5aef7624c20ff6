"""Clips as an animated picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from kdkit_skeleton.clips import Clips
from kdkit_skeleton.layouts import SIGN27, Layout

SIDE, COLUMNS, MOST_CLIPS, FRAMES = 240, 4, 8, 40
_COLOURS = {"left": "#00a0ff", "right": "#ff7800"}


def draw_clips(clips: Clips, layout: Layout | None, file: Path) -> None:
    """A few clips from across the set, side by side, with the signer's left in blue and right in orange."""
    rows = np.unique(np.linspace(0, len(clips.ids) - 1, MOST_CLIPS).astype(int)).tolist()
    size = (SIDE * min(COLUMNS, len(rows)), SIDE * -(-len(rows) // COLUMNS))
    pictures = [Image.new("RGB", size, "#181818") for _ in range(FRAMES)]
    names = [name.lower() for name in clips.joints]
    shown = [name for name in map(str.lower, (layout or SIGN27).joints) if name in names] or names
    edges = [[a.lower(), b.lower()] for a, b in (layout or SIGN27).edges]
    for place, row in enumerate(rows):
        corner = np.array([place % COLUMNS, place // COLUMNS]) * SIDE
        points = _fitted(clips, row, [names.index(name) for name in shown]) + corner
        caption = clips.classes[clips.labels[row]] if clips.labels[row] >= 0 else str(clips.ids[row])[-36:]
        for picture, frame in zip(pictures, np.linspace(0, len(points) - 1, FRAMES).round().astype(int), strict=True):
            pen = ImageDraw.Draw(picture)
            draw_skeleton(pen, dict(zip(shown, points[frame].tolist(), strict=True)), edges)
            pen.text(tuple(corner + 6), caption, "white")
    pictures[0].save(file, "GIF", save_all=True, append_images=pictures[1:], duration=60, loop=0)


def draw_skeleton(pen: ImageDraw.ImageDraw, points: dict[str, list[float]], edges: Sequence[Sequence[str]]) -> None:
    seen = {name: point for name, point in points.items() if np.isfinite(point).all()}
    for a, b in edges:
        if a in seen and b in seen:
            pen.line([*seen[a], *seen[b]], _COLOURS.get(b.partition("_")[0], "white"), 2)
    for name, (x, y) in seen.items():
        pen.ellipse([x - 2, y - 2, x + 2, y + 2], _COLOURS.get(name.partition("_")[0], "white"))


def _fitted(clips: Clips, row: int, joints: list[int]) -> np.ndarray:
    raw = clips.raw(row)
    points = raw["keypoints"][:, joints][:, :, [clips.channel("x"), clips.channel("y")]].astype(float)
    points[~clips.seen(row)[:, joints]] = np.nan
    points *= [raw.get("aspect", 1), 1]
    low, high = np.fmin.reduce(points, axis=(0, 1)), np.fmax.reduce(points, axis=(0, 1))
    return (points - (low + high) / 2) * 0.8 * SIDE / max((high - low).max(), 1e-9) + SIDE / 2
