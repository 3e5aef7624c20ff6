"""Packing and opening a set of AUTSL's size, and the memory of training on ten times as many clips. All synthetic.

It writes about 10 GB into a temporary folder.

    python benchmarks/clip_files.py
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import peak_private_megabytes, save, scratch_folder, seconds

from kdkit.pipeline.components import checked_choice
from kdkit.pipeline.data import Data
from kdkit.store.entries import Store
from kdkit_skeleton.layouts import SIGN27

CLIPS, CLASSES, FRAMES = 36_000, 226, 60
KDKIT = [sys.executable, "-m", "kdkit"]


def write_wholebody(folder: Path) -> None:
    folder.mkdir()
    clip = np.random.default_rng(0).uniform(0.1, [512, 512, 1], (FRAMES + 20, 133, 3)).astype(np.float32)
    names = [f"signer{number % 43}_sample{number}" for number in range(CLIPS)]
    for number, name in enumerate(names):
        clip[0, 0, 0] = 100 + number / 100
        np.save(folder / f"{name}_color.mp4.npy", clip[: FRAMES - 20 + number % 41])
    rows = (f"{name},{number % CLASSES}\r\n" for number, name in enumerate(names))
    (folder / "labels.csv").write_text("".join(rows), encoding="utf-8")


def write_ten_times(file: Path) -> None:
    count, length = 10 * CLIPS, FRAMES // 2
    keypoints = np.random.default_rng(0).integers(1, 512, (count * length, 27, 2), np.int16)
    numbers = np.arange(count)
    per_clip = {
        "lengths": np.full(count, length),
        "labels": numbers % CLASSES,
        "signers": numbers % 430,
        "ids": numbers,
    }
    names = {"joints": SIGN27.joints, "channels": ["x", "y"], "classes": np.arange(CLASSES).astype(str)}
    np.savez(file, format=1, keypoints=keypoints, splits=["train"] * count, **per_clip, **names)  # type: ignore[arg-type]


def opening(path: Path) -> float:
    block = {"use": "keypoints", "path": path}
    return seconds(
        lambda: Data(checked_choice("data", block), Store(), checked_choice("task", "classification").component)
    )


def main() -> None:
    with scratch_folder() as folder:
        write_wholebody(clips := folder / "clips")
        packed = folder / "packed.npz"
        figures = {
            "pack_seconds": seconds(
                lambda: subprocess.run([*KDKIT, "data", "pack", clips, "--out", packed], check=True)
            )
        }
        time.sleep(3)  # a file's digest is remembered only once it has stopped changing
        for name, path in (("packed", packed), ("folder", clips)):
            figures[f"first_opening_of_{name}_seconds"] = opening(path)
            figures[f"later_opening_of_{name}_seconds"] = opening(path)
    with scratch_folder() as folder:
        write_ten_times(large := folder / "large.npz")
        recipe = folder / "large.yaml"
        recipe.write_text(
            f"data: {{use: keypoints, path: {large}, frames: 16}}\nstudent: {{use: signconv, size: s}}",
            encoding="utf-8",
        )
        run = [*KDKIT, "run", str(recipe), "train={epochs: 1, batch_size: 256}", "--out", str(folder / "run")]
        figures["ten_times_peak_megabytes_beside_mapped_pages"] = peak_private_megabytes(run)
    save("clip_files", {name: round(value, 2) for name, value in figures.items()})


if __name__ == "__main__":
    main()
