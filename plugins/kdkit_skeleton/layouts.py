"""Which joints a model sees, and how they are connected."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

import kdkit
from kdkit_skeleton.edge.formats.joints import PARTS
from kdkit_skeleton.edge.selector import CHANNELS

if TYPE_CHECKING:
    from kdkit_skeleton.clips import Clips

Pair = Annotated[list[str], Field(min_length=2, max_length=2)]


class Layout(kdkit.Options):
    joints: Annotated[list[str], Field(min_length=2, max_length=1024)]
    """Joint names, as the data has them. The first joint of each connected part is its root."""
    edges: Annotated[list[Pair], Field(min_length=1)]
    """The pairs of joints that a bone connects, in either order."""
    mirror: list[Pair] = Field(default=[])
    """The pairs that trade places in a mirror image. Without any, views are not mirrored."""
    anchors: list[str] = Field(default=[])
    """Joints, such as each hand's root, from which the `local` stream measures the joints below them."""
    reference: Pair | None = None
    """Two joints whose midpoint is the origin and whose distance is the unit. By default all joints and bones."""

    @model_validator(mode="after")
    def _names_are_consistent(self) -> Self:
        mirrored = [joint for pair in self.mirror for joint in pair]
        for key, names in (("joints", self.joints), ("mirror", mirrored)):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"`{key}` names {', '.join(repeated)} more than once")
        linked = [joint for pair in self.edges for joint in pair]
        if unknown := sorted({*linked, *mirrored, *self.anchors, *(self.reference or [])} - set(self.joints)):
            raise ValueError(f"{', '.join(unknown)} must be listed in `joints`")
        if looped := [a for a, b in [*self.edges, *([self.reference] if self.reference else [])] if a == b]:
            raise ValueError(f"{looped[0]} is paired with itself")
        return self

    def indices(self, names: list[str]) -> list[int]:
        return [self.joints.index(name) for name in names]

    def bones(self) -> list[tuple[int, int]]:
        """Every edge as (parent, child), pointing away from its part's root. A tree's edges come before any loop's."""
        neighbours: list[list[int]] = [[] for _ in self.joints]
        for a, b in map(self.indices, self.edges):
            neighbours[a].append(b)
            neighbours[b].append(a)
        order: dict[int, int] = {}
        tree = []
        for root in range(len(self.joints)):
            queue = [] if root in order else [root]
            order.setdefault(root, len(order))
            for parent in queue:
                for child in neighbours[parent]:
                    if child not in order:
                        order[child] = len(order)
                        tree.append((parent, child))
                        queue.append(child)
        every = {(a, b) for a, others in enumerate(neighbours) for b in others if order[a] < order[b]}
        return tree + sorted(every - set(tree))

    def parents(self) -> list[int | None]:
        parents: list[int | None] = [None] * len(self.joints)
        for parent, child in reversed(self.bones()):
            parents[child] = parent
        return parents

    def anchor_of_each(self) -> list[int]:
        """For each joint, the nearest anchor or root at or above it."""
        parents, anchors = self.parents(), set(self.indices(self.anchors))

        def climb(joint: int) -> int:
            while joint not in anchors and (parent := parents[joint]) is not None:
                joint = parent
            return joint

        return [climb(joint) for joint in range(len(self.joints))]

    def mirrored_order(self) -> list[int]:
        order = list(range(len(self.joints)))
        for a, b in map(self.indices, self.mirror):
            order[a], order[b] = b, a
        return order

    def hands(self) -> list[list[int]]:
        """The joints under each anchor, the anchor included."""
        anchors = self.anchor_of_each()
        return [[joint for joint, own in enumerate(anchors) if own == anchor] for anchor in self.indices(self.anchors)]


SIDES = ("left", "right")
FINGERS = ("index", "middle", "ring", "pinky")

_HAND_EDGES = [("wrist", "thumb_tip")] + [
    edge for finger in FINGERS for edge in (("wrist", f"{finger}_mcp"), (f"{finger}_mcp", f"{finger}_tip"))
]
_HAND = ["wrist"] + [child for _, child in _HAND_EDGES]
_ARM = ("shoulder", "elbow", "wrist")

HANDS20 = Layout(
    joints=[f"{side}_hand_{joint}" for side in SIDES for joint in _HAND],
    edges=[[f"{side}_hand_{joint}" for joint in edge] for side in SIDES for edge in _HAND_EDGES],
    mirror=[[f"{side}_hand_{joint}" for side in SIDES] for joint in _HAND],
    anchors=[f"{side}_hand_wrist" for side in SIDES],
)

SIGN27 = Layout(
    joints=["nose", *(f"{side}_{joint}" for joint in _ARM for side in SIDES), *HANDS20.joints],
    edges=[
        *(["nose", f"{side}_shoulder"] for side in SIDES),
        *(
            [f"{side}_{parent}", f"{side}_{child}"]
            for side in SIDES
            for parent, child in zip(_ARM, (*_ARM[1:], "hand_wrist"), strict=True)
        ),
        *HANDS20.edges,
    ],
    mirror=[*([f"{side}_{joint}" for side in SIDES] for joint in _ARM), *HANDS20.mirror],
    anchors=HANDS20.anchors,
    reference=["left_shoulder", "right_shoulder"],
)


def _whole_hand(side: str) -> Layout:
    """MediaPipe's 21 joints: the wrist, then four for each finger from its base. It has no twin to be mirrored to."""
    joints = PARTS[f"{side}_hand"]
    edges = [[joints[0 if child % 4 == 1 else child - 1], joints[child]] for child in range(1, len(joints))]
    return Layout(joints=joints, edges=edges, anchors=joints[:1])


SHIPPED = {
    "sign27": SIGN27,
    "hands20": HANDS20,
    "right_hand21": _whole_hand("right"),
    "left_hand21": _whole_hand("left"),
}

LayoutOption = Annotated[
    Annotated[Literal["sign27", "hands20", "right_hand21", "left_hand21"], Tag("named")]
    | Annotated[Layout, Tag("own")],
    Discriminator(lambda value: "own" if isinstance(value, dict | Layout) else "named"),
]


def resolve_layout(option: str | Layout) -> Layout:
    return option if isinstance(option, Layout) else SHIPPED[option]


def fitting_layout(joints: list[str]) -> str | None:
    """The first shipped layout whose joints are all among these."""
    present = set(map(str.lower, joints))
    return next((name for name, layout in SHIPPED.items() if present >= set(layout.joints)), None)


def preparer_settings(
    layout: Layout, clips: Clips, dimensions: int, hints: dict[str, Any] | None = None
) -> dict[str, Any]:
    anchors, hands = layout.indices(layout.anchors), layout.hands()
    # Two mirror-image hands and nothing else: no body says which is which.
    loose = len(hands) == 2 and layout.mirrored_order()[anchors[0]] == anchors[1]
    loose = loose and sum(map(len, hands)) == len(layout.joints)
    # Hands that are each measured from their own wrist have no place by which to be followed.
    loose = loose and not set(map(str.lower, layout.anchors)) <= set(map(str.lower, clips.origins))
    source = {"source": clips.joints, "source_channels": [CHANNELS[name.lower()] for name in clips.channels]}
    return {
        "dimensions": dimensions,
        "joints": layout.joints,
        "bones": layout.bones(),
        "reference": layout.reference and layout.indices(layout.reference),
        "hand_joints": [joint for hand in hands for joint in hand],
        "loose_hands": anchors if loose else None,
        "mirrored_order": layout.mirrored_order(),
        "origins": clips.origins,
        "source": {
            "joints": clips.joints,
            "channels": clips.channels,
            "square": clips.has_square_units,
            "fps": float(np.median(clips.rates)),
            "estimator": clips.estimator_name,
        },
        "hints": {"own": layout.joints, "dimensions": dimensions} | source | (hints or {}),
    }
