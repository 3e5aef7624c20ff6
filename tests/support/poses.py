"""Tiny pose data and recipes."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from support.runs import TRAIN

JOINTS = ["head", "left_hand", "right_hand"]
FIGURES = {"use": "synthetic_poses", "count": 40, "size": [32, 32]}
HOURGLASS = {"use": "hourglass", "width": 16, "depth": 1}
BRANCH = {"use": "hourglass_branch"}


def on_poses(**changes):
    return {"data": FIGURES, "task": {"sigma": 1}, "student": HOURGLASS, "train": TRAIN | {"epochs": 2}} | changes


def coco_folder(count=12):
    """Each joint is a blob in a colour channel of its own."""
    Path("people/images").mkdir(parents=True)
    document = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 7, "keypoints": JOINTS, "skeleton": [[1, 2], [1, 3]]}],
    }
    for number in range(count):
        points, (rows, columns) = np.random.default_rng(number).uniform(28, 46, (3, 2)), np.mgrid[: 70 + number, :80]
        blobs = [255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 6) for x, y in points]
        Image.fromarray(np.stack(blobs, 2).astype(np.uint8)).save(f"people/images/{number}.png")
        document["images"].append({"id": number, "file_name": f"{number}.png"})
        about = {"id": number, "image_id": number, "category_id": 7, "bbox": [20, 18, 36, 40]}
        document["annotations"].append(about | {"keypoints": np.column_stack([points, [2, 1, 2]]).ravel().tolist()})
    Path("people/train.json").write_text(json.dumps(document), encoding="utf-8")
    return document
