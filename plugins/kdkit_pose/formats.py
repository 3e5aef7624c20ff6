"""Reads JSON annotation files: tells COCO's from MPII's lists, and reads the latter with their head boxes."""

import io
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

import kdkit
from kdkit_pose.coco import read_coco
from kdkit_pose.entries import numbers_of, parse_json, read_each
from kdkit_pose.people import Annotations, Person, Reading, Skeleton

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


def read_lists(tree: kdkit.FileTree, names: Mapping[str, str], categories: Sequence[str] | None) -> Reading:
    """`names` has a file for each split."""
    for name in names.values():
        if not tree.has(name):
            known = [other for other in tree.names if other.lower().endswith(".json")]
            raise kdkit.KdkitError(f"{tree.path} has no '{name}'; {kdkit.suggest(name, known)}")
    found = {split: read_annotations(tree.read(name), tree.where(name), categories) for split, name in names.items()}
    used = set(map(posixpath.normpath, names.values()))
    for split in (s for s in found if found[s].skeleton is MPII and kdkit.split_in_name(names[s]) == "val"):
        for name in [name for name in tree.names if name.lower().endswith(".mat") and "val" in name.lower()][:1]:
            found[split] = with_head_sizes(found[split], tree.read(name), tree.where(name))
            used.add(name)
    return Reading(found, used)


def read_annotations(content: bytes, origin: str, categories: Sequence[str] | None = None) -> Annotations:
    document = parse_json(content, origin)
    if isinstance(document, dict) and all(
        isinstance(document.get(k), list) for k in ("images", "annotations", "categories")
    ):
        return read_coco(document, origin, categories)
    if isinstance(document, list) and document and isinstance(document[0], dict) and "center" in document[0]:
        if categories:
            raise kdkit.KdkitError(f"data.categories has no effect, since {origin} is an MPII list, which has none")
        return Annotations(origin, MPII, read_each(document, _mpii_person, origin))
    raise kdkit.KdkitError(
        f"{origin} is neither COCO's (images, annotations, categories) nor an MPII list (image, center, joints)"
    )


def _mpii_person(number: int, entry: Any) -> Person:
    centre, scale = numbers_of(entry, "center", 2), numbers_of(entry, "scale", 1)[0]
    if scale <= 0:
        raise ValueError("its `scale` must be positive")
    if centre[0] != -1:  # the boxes as published cut off feet
        centre[1] += 15 * scale
    side, joints = MPII_SIDE_PER_SCALE * scale, len(MPII.joints)
    points = np.column_stack([numbers_of(entry, "joints", joints, 2) - 1, numbers_of(entry, "joints_vis", joints) > 0])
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
