"""Reads COCO keypoint files, MPII's lists and a person detector's boxes. Each names all its faults together."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

import kdkit
from kdkit_pose.people import Annotations, Person, Skeleton

_LEG, _ARM = ("ankle", "knee", "hip"), ("wrist", "elbow", "shoulder")
MPII = Skeleton(
    [
        *(f"right_{joint}" for joint in _LEG),
        *(f"left_{joint}" for joint in reversed(_LEG)),
        *("pelvis", "thorax", "upper_neck", "head_top"),
        *(f"right_{joint}" for joint in _ARM),
        *(f"left_{joint}" for joint in reversed(_ARM)),
    ],
    [[a, b] for path in ((0, 1, 2, 6, 3, 4, 5), (6, 7, 8, 9), (10, 11, 12, 7, 13, 14, 15)) for a, b in pairwise(path)],
)
MPII_SIDE_PER_SCALE = 200
HEAD_SIZE_PER_DIAGONAL = 0.6
MOST_FAULTS_SHOWN = 50


def read_annotations(content: bytes, origin: str) -> Annotations:
    document = _json(content, origin)
    if isinstance(document, dict) and all(
        isinstance(document.get(k), list) for k in ("images", "annotations", "categories")
    ):
        return _read_coco(document, origin)
    if isinstance(document, list) and document and isinstance(document[0], dict) and "center" in document[0]:
        return Annotations(origin, MPII, _each(document, _mpii_person, origin))
    raise kdkit.KdkitError(
        f"{origin} is neither COCO's (images, annotations, categories) nor an MPII list (image, center, joints)"
    )


def _json(content: bytes, origin: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise kdkit.KdkitError(f"{origin} is not valid JSON: {error}") from None


def _each(entries: Iterable[Any], read: Callable[[int, Any], Any], origin: str) -> list[Any]:
    """`read` gives None for an entry that is rightly passed over."""
    found, faults = [], []
    for number, entry in enumerate(entries):
        try:
            found.append(read(number, entry))
        except (KeyError, ValueError, TypeError, AttributeError, IndexError) as error:
            name = f"id {entry['id']}" if isinstance(entry, dict) and "id" in entry else f"entry {number}"
            faults.append(f"{name}: " + (f"it lacks {error}" if isinstance(error, KeyError) else str(error)))
    if faults:
        raise kdkit.KdkitError(
            "\n  ".join([f"{origin} has {len(faults)} malformed entries:", *faults[:MOST_FAULTS_SHOWN]])
        )
    return [item for item in found if item is not None]


def _numbers(entry: Any, key: str, *shape: int) -> np.ndarray:
    values = np.array(entry[key], float)
    if values.size != np.prod(shape) or not np.isfinite(values).all():
        raise ValueError(f"`{key}` must be {np.prod(shape)} finite numbers, and is {values.size}: {entry[key]!s:.40}")
    return values.reshape(shape)


def _box(entry: Any) -> list[float]:
    if (box := _numbers(entry, "bbox", 4))[2:].min() < 0 or not box[2:].any():
        raise ValueError(f"`bbox` is [left, top, width, height], with a positive size, not {box.tolist()}")
    return list(box.tolist())


def _coco_skeleton(_: int, category: Any) -> tuple[Any, Skeleton] | None:
    if not (joints := list(map(str, category.get("keypoints") or []))):
        return None
    edges = np.array(category.get("skeleton") or [], int).reshape(-1, 2)
    edges -= bool(edges.size and edges.min() > 0)  # COCO counts them from 1, and some tools from 0
    if edges.size and edges.max() >= len(joints):
        raise ValueError(f"its `skeleton` names a joint beyond its {len(joints)}")
    return category["id"], Skeleton(joints, edges.tolist())


def _read_coco(document: dict[str, Any], origin: str) -> Annotations:
    skeletons = dict(_each(document["categories"], _coco_skeleton, origin))
    if len({tuple(skeleton.joints) for skeleton in skeletons.values()}) != 1:
        raise kdkit.KdkitError(
            f"{origin} must have one list of `keypoints` among its categories, and has {len(skeletons)}"
        )
    skeleton = next(iter(skeletons.values()))
    files = dict(_each(document["images"], lambda _, image: (image["id"], str(image["file_name"])), origin))
    sizes = {i["id"]: (i["height"], i["width"]) for i in document["images"] if i.get("height") and i.get("width")}
    categories = [category.get("id") for category in document["categories"]]
    if repeated := [
        image for image, count in Counter(image["id"] for image in document["images"]).items() if count > 1
    ]:
        raise kdkit.KdkitError(f"{origin} has several images with the id {kdkit.first_few(repeated)}")
    truth: list[dict[str, Any]] = []

    def read(number: int, entry: Any) -> Person | None:
        if (category := entry.get("category_id", next(iter(skeletons)))) not in categories:
            raise ValueError(f"its category_id {category} is not among the `categories`")
        if category not in skeletons:
            return None
        entry = {"keypoints": np.zeros(3 * len(skeleton.joints))} | entry if entry.get("iscrowd") else entry
        if entry["image_id"] not in files:
            raise ValueError(f"its image_id {entry['image_id']} is not among the `images`")
        points = _numbers(entry, "keypoints", len(skeleton.joints), 3)
        labelled, crowd = points[:, 2] > 0, int(entry.get("iscrowd", 0))
        box = _box(entry) if labelled.any() else _numbers(entry, "bbox", 4).tolist()
        if labelled.any() and abs(points[labelled, :2]).max() <= 1 < min(box[2:]) / 4:
            raise ValueError("its `keypoints` look like fractions of the image; they must be pixels, as its `bbox` is")
        about = {"image_id": entry["image_id"], "bbox": box, "area": float(entry.get("area") or 0.53 * box[2] * box[3])}
        truth.append(about | {"keypoints": points.ravel(), "iscrowd": crowd, "num_keypoints": int(labelled.sum())})
        if crowd or not labelled.any():  # AP passes over predictions that fall on these
            return None
        file = files[entry["image_id"]]
        return Person(
            f"{file}#{entry.get('id', number)}",
            file,
            box,
            np.column_stack([points[:, :2], labelled]),
            entry["image_id"],
            image_size=sizes.get(entry["image_id"]),
        )

    people = _each(document["annotations"], read, origin)
    return Annotations(origin, skeleton, people, {"files": files, "sizes": sizes, "truth": truth})


def _mpii_person(number: int, entry: Any) -> Person:
    centre, scale = _numbers(entry, "center", 2), _numbers(entry, "scale", 1)[0]
    if scale <= 0:
        raise ValueError("its `scale` must be positive")
    if centre[0] != -1:  # the boxes as published cut off feet
        centre[1] += 15 * scale
    side, joints = MPII_SIDE_PER_SCALE * scale, len(MPII.joints)
    points = np.column_stack([_numbers(entry, "joints", joints, 2) - 1, _numbers(entry, "joints_vis", joints) > 0])
    return Person(f"{entry['image']}#{number}", str(entry["image"]), [*(centre - 1 - side / 2), side, side], points)


def with_head_sizes(annotations: Annotations, content: bytes, origin: str) -> Annotations:
    """From MPII's `gt_valid.mat`, whose people are the validation list's, in its order."""
    from scipy.io import loadmat  # slow to import, and rarely needed

    try:
        arrays = loadmat(io.BytesIO(content))
        corners, points = arrays["headboxes_src"], arrays["pos_gt_src"].transpose(2, 0, 1) - 1
    except Exception as error:
        raise kdkit.KdkitError(
            f"{origin} cannot be read as MPII's head boxes: {type(error).__name__}: {error}"
        ) from error
    sizes, people = HEAD_SIZE_PER_DIAGONAL * np.linalg.norm(corners[1] - corners[0], axis=0), annotations.people
    for number, person in enumerate(people):
        seen = person.keypoints[:, 2] > 0
        if number >= len(points) or not np.allclose(points[number][seen], person.keypoints[seen, :2], atol=1):
            raise kdkit.KdkitError(
                f"{origin} does not list the people of {annotations.origin} in order, from {person.id} on"
            )
    return replace(annotations, people=[replace(p, head_size=size) for p, size in zip(people, sizes, strict=False)])


def with_detections(annotations: Annotations, content: bytes, origin: str) -> Annotations:
    """The same images, with a detector's boxes in place of the annotated people."""
    if annotations.coco is None or not isinstance(entries := _json(content, origin), list):
        raise kdkit.KdkitError(f"{origin} must be a list of COCO results, for annotations in COCO's format")
    files, sizes = annotations.coco["files"], annotations.coco["sizes"]
    blank = np.zeros((len(annotations.skeleton.joints), 3))

    def read(number: int, entry: Any) -> Person | None:
        if entry.get("category_id", 1) != 1 or (image := entry["image_id"]) not in files:
            return None
        return Person(
            f"{files[image]}#box{number}",
            files[image],
            _box(entry),
            blank,
            image,
            box_score=float(entry["score"]),
            image_size=sizes.get(image),
        )

    if not (people := _each(entries, read, origin)):
        raise kdkit.KdkitError(f"{origin} has no person in any image of {annotations.origin}")
    return replace(annotations, people=people, detected=True)
