"""Annotated people, whatever file they came from."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import kdkit

_SIDES = ("left_", "right_")


@dataclass(frozen=True)
class Skeleton:
    joints: list[str]
    edges: list[list[int]]
    opposites: list[int] | None = None
    """Each joint's place in a mirror image, if the annotations give it."""

    def mirrored_order(self, pairs: Sequence[Sequence[str]] | None = None) -> list[int]:
        """Each joint's opposite: by these `pairs`, by the annotations, or by the sides in their names."""
        if pairs is None and self.opposites:
            return self.opposites
        order, names = list(range(len(self.joints))), list(map(usual_name, self.joints))
        if pairs is None:
            pairs = [[name, name.replace("left_", "right_", 1)] for name in names if name.startswith("left_")]
            paired = {name for pair in pairs if pair[1] in names for name in pair}
            if lone := [
                j for j, name in zip(self.joints, names, strict=True) if name.startswith(_SIDES) and name not in paired
            ]:
                raise kdkit.KdkitError(
                    f"{kdkit.first_few(lone)} has no opposite joint; list the pairs, or none, with data.mirror"
                )
        for pair in pairs:
            if unknown := [name for name in pair if usual_name(name) not in names]:
                raise kdkit.KdkitError(
                    f"data.mirror: there is no joint '{unknown[0]}'; {kdkit.suggest(unknown[0], self.joints)}"
                )
            a, b = (names.index(usual_name(name)) for name in pair)
            order[a], order[b] = b, a
        return order


def numbered_joints(count: int) -> list[str]:
    """For annotations that name none."""
    return [f"joint_{number}" for number in range(count)]


def usual_name(joint: str) -> str:
    """`left_wrist`, from `LWrist`, `Wrist L` and so on."""
    words = [word.lower() for word in re.findall(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+|[^\W\d_]+", joint)]
    sides = [side for side in ("left", "right") if side in words or side[0] in words]
    return "_".join([*sides, *(word for word in words if word not in ("left", "right", "l", "r"))])


@dataclass(frozen=True)
class Person:
    id: str
    image: str
    """Its name as the annotations have it."""
    box: list[float]
    """Left, top, width and height."""
    keypoints: np.ndarray
    """[joints, 3]: x, y, and whether it is labelled."""
    image_id: Any = None
    head_size: float = 0.0
    """What PCKh measures by, if known."""
    box_score: float = 1.0
    image_size: tuple[int, int] | None = None
    """Height and width, if the annotations give them."""


@dataclass(frozen=True)
class Annotations:
    """One split's."""

    origin: str
    skeleton: Skeleton
    people: list[Person]
    coco: dict[str, Any] | None = field(default=None, repr=False)
    """What AP is measured against."""
    detected: bool = False
    """True if the boxes are a detector's, and so have no keypoints of their own."""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many entries are not among the `people`, by the reason."""
    remarks: Sequence[str] = ()
    """What had to be assumed."""


@dataclass(frozen=True)
class Reading:
    """A whole data set's annotations."""

    splits: dict[str, Annotations]
    files: set[str]
    """Those that were read, apart from images."""
    remarks: Sequence[str] = ()
    has_exact_paths: bool = False
    """True if each `Person.image` is a name in the tree, and need not be looked for."""
