"""PCK, PCKh, and COCO's AP."""

import contextlib
import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

import kdkit
from kdkit_pose.people import usual_name

_COCO_SIGMAS = {"nose": 0.026, "eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072, "wrist": 0.062}
_COCO_SIGMAS |= {"hip": 0.107, "knee": 0.087, "ankle": 0.089}
NOT_IN_PCKH = ("pelvis", "thorax")
COUNTS_FROM_CONFIDENCE = 0.2
DUPLICATE_FROM_OKS = 0.9
_AP_FIGURES = ("ap", "ap50", "ap75", "ap_medium", "ap_large", "ar", "ar50", "ar75", "ar_medium", "ar_large")


def hits(points: np.ndarray, truth: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """[people, joints]: 1 within each person's limit, 0 beyond it, and NaN where there is no label or no limit."""
    errors = np.linalg.norm(points[..., :2] - truth[..., :2], axis=2)
    return np.where((truth[..., 2] > 0) & (limits[:, None] > 0), errors <= limits[:, None], np.nan)


def pckh_hits(
    points: np.ndarray, truth: np.ndarray, head_sizes: np.ndarray, joints: Sequence[str], share: float = 0.5
) -> np.ndarray:
    return np.where(np.isin(joints, NOT_IN_PCKH), np.nan, hits(points, truth, share * head_sizes))


def pck_hits(points: np.ndarray, truth: np.ndarray, joints: Sequence[str], share: float = 0.2) -> np.ndarray:
    """By the torso's diagonal. Where that is not labelled, a third of the labelled joints' extent stands in for it."""
    joints, seen = list(map(usual_name, joints)), np.where(truth[..., 2:3] > 0, truth[..., :2], np.nan)
    extent = np.fmax.reduce(seen, axis=1) - np.fmin.reduce(seen, axis=1)
    sizes = np.linalg.norm(extent, axis=1) / 3
    if "left_shoulder" in joints and "right_hip" in joints:
        torso = np.linalg.norm(seen[:, joints.index("left_shoulder")] - seen[:, joints.index("right_hip")], axis=1)
        sizes = np.where(np.isnan(torso), sizes, torso)
    return hits(points, truth, share * np.nan_to_num(sizes))


def usual_sigmas(joints: Sequence[str]) -> list[float]:
    """COCO's, by name. Any other joint gets the shoulder's."""
    return [_COCO_SIGMAS.get(usual_name(name).rpartition("_")[2], _COCO_SIGMAS["shoulder"]) for name in joints]


def coco_results(
    people: Sequence[Any], keypoints: np.ndarray, sigmas: np.ndarray, detected: bool
) -> list[dict[str, Any]]:
    """A person's score is the box's times the mean of the confident joints'. A detector's duplicates are dropped."""
    confidences = keypoints[..., 2] * (confident := keypoints[..., 2] > COUNTS_FROM_CONFIDENCE)
    scores = confidences.sum(1) / confident.sum(1).clip(1) * [person.box_score for person in people]
    kept: dict[Any, list[int]] = defaultdict(list)
    for row in np.argsort(-scores, kind="stable"):
        others = kept[people[row].image_id]
        areas = np.array([np.prod(people[other].box[2:]) + np.prod(people[row].box[2:]) for other in others]) / 2
        squares = np.square(keypoints[others, :, :2] - keypoints[row, :, :2]).sum(2)
        if not (detected and (np.exp(-squares / (8 * sigmas**2 * areas[:, None])).mean(1) > DUPLICATE_FROM_OKS).any()):
            others.append(row)
    return [
        {"image_id": image, "keypoints": keypoints[row].ravel().tolist(), "score": float(scores[row])}
        for image, rows in kept.items()
        for row in rows
    ]


def average_precision(
    results: Sequence[dict[str, Any]], truth: Sequence[dict[str, Any]], images: Sequence[Any], sigmas: np.ndarray
) -> dict[str, float]:
    """The official evaluation, on these images alone. A figure with no people to measure is left out."""
    coco, evaluation = (kdkit.import_extra(f"pycocotools.{name}", "pose") for name in ("coco", "cocoeval"))
    numbers = {image: number for number, image in enumerate(images)}

    def renumbered(entries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        ours = (entry for entry in entries if entry["image_id"] in numbers)
        return [e | {"id": n, "image_id": numbers[e["image_id"]], "category_id": 1} for n, e in enumerate(ours, 1)]

    with contextlib.redirect_stdout(io.StringIO()):
        labels = coco.COCO()
        labels.dataset = {"info": {}, "images": [{"id": n} for n in numbers.values()], "categories": [{"id": 1}]}
        labels.dataset["annotations"] = renumbered(truth)
        labels.createIndex()
        scorer = evaluation.COCOeval(labels, labels.loadRes(renumbered(results)), "keypoints")
        scorer.params.kpt_oks_sigmas = sigmas
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return {name: float(value) for name, value in zip(_AP_FIGURES, scorer.stats, strict=True) if value >= 0}
