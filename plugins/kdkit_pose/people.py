"""Annotated people, whatever file they came from."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Skeleton:
    joints: list[str]
    edges: list[list[int]]

    @property
    def mirrored_order(self) -> list[int]:
        """Each joint's opposite, by `left` and `right`, or `l` and `r`, in their names."""
        numbers = {name.lower(): number for number, name in enumerate(self.joints)}
        swaps = {"left": "right", "right": "left", "l": "r", "r": "l"}
        sides = re.compile(r"left|right|^[lr](?=[_ -])|(?<=[_ -])[lr]$")
        return [
            numbers.get(sides.sub(lambda side: swaps[side[0]], name.lower()), n) for n, name in enumerate(self.joints)
        ]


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
