"""Decides which of a COCO file's categories are learnt, and with what joints. One model has one skeleton."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import kdkit
from kdkit_pose.entries import read_each
from kdkit_pose.people import Skeleton, numbered_joints


@dataclass(frozen=True)
class Categories:
    skeleton: Skeleton
    orders: dict[Any, list[int]]
    """By the id of each category that is learnt: where its own list has each of the skeleton's joints."""
    left_out: dict[Any, str]
    """By the id of each other category: why."""
    remarks: list[str]


def choose_categories(document: dict[str, Any], origin: str, wanted: Sequence[str] | None) -> Categories:
    listed = dict(read_each(document["categories"], _skeleton, origin))
    names = {category["id"]: str(category.get("name", category["id"])) for category in document["categories"]}
    for name in wanted or ():
        if name not in names.values():
            raise kdkit.KdkitError(f"data.categories: {origin} has no '{name}'; {kdkit.suggest(name, names.values())}")
    chosen = [key for key in names if wanted is None or names[key] in wanted]
    counts = _joint_counts(document, origin, next((key for key in listed if listed[key].joints), None))
    if not (posed := [key for key in chosen if key in counts]):
        among = f" in {kdkit.first_few(wanted)}" if wanted else ""
        total = len(document["annotations"])
        raise kdkit.KdkitError(
            f"{origin} has no labelled `keypoints`{among}; its {total} annotations may be boxes or outlines"
        )

    def joints_of(key: Any) -> Skeleton:
        """A category that names no joints shares them with the others, if just one list is as long as its own."""
        fitting = {tuple(other.joints): other for other in listed.values() if len(other.joints) == counts[key]}
        if listed[key].joints:
            return listed[key]
        return fitting.popitem()[1] if len(fitting) == 1 else Skeleton(numbered_joints(counts[key]), [])

    leading = [key for key in posed if listed[key].joints] or posed
    skeleton = joints_of(leading[0])
    if any(sorted(joints_of(key).joints) != sorted(skeleton.joints) for key in leading):
        kinds = kdkit.first_few(f"{names[key]} ({len(joints_of(key).joints)})" for key in leading)
        raise kdkit.KdkitError(
            f"{origin} has categories with different joints: {kinds}. One model learns one skeleton, "
            f"so choose with data.categories: [{names[leading[0]]}]"
        )
    orders, left_out, remarks = {}, {}, []
    for key, name in names.items():
        own = (joints_of(key) if key in counts else listed[key]).joints
        if key not in chosen:
            left_out[key] = f"of the category '{name}', which is not in data.categories"
        elif sorted(own) != sorted(skeleton.joints):
            left_out[key] = f"of the category '{name}', which has {'other' if own else 'no'} joints"
        else:
            orders[key] = list(range(len(own))) if own == skeleton.joints else list(map(own.index, skeleton.joints))
            if not listed[key].joints:
                remarks.append(f"The category '{name}' names no joints; they are taken as {kdkit.first_few(own, 3)}.")
    return Categories(skeleton, orders, left_out, remarks)


def _skeleton(_: int, category: Any) -> tuple[Any, Skeleton]:
    hash(category["id"])  # a list would otherwise fail later, with no name
    if not (joints := list(map(str, category.get("keypoints") or []))):
        return category["id"], Skeleton([], [])
    edges = np.array(category.get("skeleton") or [], int).reshape(-1, 2)
    edges -= bool(edges.size and edges.min() > 0)  # COCO counts them from 1, and some tools from 0
    if edges.size and edges.max() >= len(joints):
        raise ValueError(f"its `skeleton` names a joint beyond its {len(joints)}")
    return category["id"], Skeleton(joints, edges.tolist())


def _joint_counts(document: dict[str, Any], origin: str, default: Any) -> dict[Any, int]:
    """By category: how many joints most of its annotations have, if any has some."""
    counts: dict[Any, Counter[int]] = defaultdict(Counter)
    known = [category["id"] for category in document["categories"]]
    default = known[0] if default is None and known else default

    def count(_: int, entry: Any) -> None:
        # An entry that names no category is of the first that has joints.
        if (key := entry.setdefault("category_id", default)) not in known:
            raise ValueError(f"its category_id {key} is not among the `categories`")
        if np.any(points := np.array(entry.get("keypoints") or [], float)):
            counts[key][max(1, points.size // 3)] += 1

    read_each(document["annotations"], count, origin)
    return {key: lengths.most_common(1)[0][0] for key, lengths in counts.items()}
