"""Says which joint each point of a bare array is: by what the user has said, and otherwise by the body."""

import itertools
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from . import body
from . import joints as known

Hints = Dict[str, Any]
"""What the user has said: `joints`, `channels` and `protocol`. Also the layout's joints as `own` and its `dimensions`;
most clips' `third` channel and `part_order`; and in a bundle the training data's `source` and `source_channels`."""

Order = Tuple[str, ...]

CLEARLY_BETTER = 0.5  # the best order's misfit, over the next one's
_MEDIAPIPE = {75: "MediaPipe's pose and hands", 543: "MediaPipe Holistic", 553: "MediaPipe Holistic"}
_FLAT = {42: [21], 63: [21], 84: [42, 21], 99: [33], 126: [42], 132: [33]}
_BY_AXIS = "its rows seem to have every x before any y. Save the values point by point"
_HOW_TO_NAME = "such as [left_hand, right_hand, left_shoulder, right_shoulder, 12], where a number passes over points"


class Naming(NamedTuple):
    """What the joints are called together, each one's name, and what a clip records of how that was settled."""

    form: str
    joints: List[str]
    about: Dict[str, Any]


def in_bundle(hints: Hints) -> bool:
    """There the recipe's keys describe the training files, and a clip may be unlike those."""
    return "source" in hints


def name_joints(points: np.ndarray, hints: Hints) -> Naming:
    """For [frames, joints, channels]."""
    count, named = points.shape[1], known.expanded(hints.get("joints") or [])
    if len(named) == count:
        return Naming("the joints named", named, {"options_used": ["joints"]})
    if named and not in_bundle(hints):
        raise ValueError("it has {} joints, and `data.joints` names {}".format(count, len(named)))
    source, own = list(hints.get("source", ())), list(hints.get("own", ()))
    if len(source) == count and _order_of(source) is None:
        return Naming("the training data's joints", source, {})
    if len(own) == count != len(source):
        return Naming("the layout's joints", own, {})
    if count in known.JOINED_PARTS:
        frames = body.fullest_frames(_x_and_y(points, hints))
        return _by_the_body(count, frames.reshape(len(frames), -1), 2, 2, hints)
    if count == 17 and body.is_rooted_at_the_hips(_x_and_y(points, hints)):
        return Naming("Human3.6M's 17 joints", known.H36M17, {})
    if count in known.KNOWN_BY_COUNT:
        return Naming(known.KNOWN_BY_COUNT[count][0], known.KNOWN_BY_COUNT[count][1], {})
    if count in known.AMBIGUOUS:
        raise ValueError(
            "its {} joints could be {}; say which with `data.joints`".format(count, known.AMBIGUOUS[count])
        )
    raise ValueError(
        "it has {} joints, which is no layout that kdkit knows. List them with `data.joints`, {}".format(
            count, _HOW_TO_NAME
        )
    )


def unflatten(rows: np.ndarray, hints: Hints) -> Tuple[np.ndarray, Naming]:
    """[frames, joints, channels] from [frames, values]."""
    width, named, channels = rows.shape[1], known.expanded(hints.get("joints") or []), hints.get("channels")
    steps = [len(channels)] if channels and not in_bundle(hints) else [2, 3, 4]
    if named and _has_visibility(width, named):
        naming = Naming("the joints named", named, {"options_used": ["joints"]})
        return _with_visibility(rows, named), naming
    if named and width in [len(named) * step for step in steps]:
        counts = [len(named)]
        if len(steps) > 1 and not body.repeats_every(rows, width // len(named)):
            raise ValueError(_BY_AXIS + "; if they are so already, say so with `data.channels`")
    elif named and not in_bundle(hints):
        raise ValueError(
            "its rows have {} values, and `data.joints` names {} points of {} values each".format(
                width, len(named), " or ".join(map(str, steps))
            )
        )
    else:
        for count, families in known.JOINED_PARTS.items():
            if _has_visibility(width, known.expanded(families[0])):
                naming = _by_the_body(count, body.fullest_frames(rows), 3, 4, hints)
                return _with_visibility(rows, naming.joints), naming._replace(form="MediaPipe Holistic's flat rows")
        usual = [len(hints.get("source", ())), *_FLAT.get(width, []), *known.JOINED_PARTS, len(hints.get("own", ()))]
        counts = [count for count in usual if count and width in [count * step for step in steps]]
        counts = [count for count in counts if len(steps) == 1 or body.repeats_every(rows, width // count)]
    if not counts:
        raise ValueError(
            "what are the {} values in each of its rows? They make no body that kdkit knows. Name the points with "
            "`data.joints`, {}".format(
                width, "such as [ntu25, 25] for the first of NTU's two people" if width == 150 else _HOW_TO_NAME
            )
        )
    if len(rows) > 1 and _fits_better_by_axis(rows, counts[0]):  # too slow for each frame of a stream
        raise ValueError(_BY_AXIS)
    points = rows.reshape(len(rows), counts[0], -1)
    if width == 132 and counts[0] == 33 and not channels:
        points = _with_visibility(rows, known.POSE)
    return points, name_joints(points, hints)


def _fits_better_by_axis(rows: np.ndarray, count: int) -> bool:
    """Whether the hands lie nearer the arms if a row has every x first than if it runs point by point."""
    frames, step = body.fullest_frames(rows), rows.shape[1] // count
    by_axis = frames.reshape(len(frames), step, count).swapaxes(1, 2).reshape(frames.shape)
    least = min((_misfit(by_axis, order, step, step) for order in _orders(count)), default=body.NO_BODY)
    return least < body.NO_HAND_ON_AN_ARM and all(least < _misfit(frames, o, step, step) for o in _orders(count))


def _misfit(rows: np.ndarray, order: Order, step: int, pose_step: int) -> float:
    steps = [pose_step if part == "pose" else step for part in order]
    blocks = np.split(rows, np.cumsum([len(known.PARTS[p]) * s for p, s in zip(order, steps)])[:-1], 1)
    return body.misfit({p: b.reshape(len(rows), -1, s) for p, b, s in zip(order, blocks, steps)}, order)


def _x_and_y(points: np.ndarray, hints: Hints) -> np.ndarray:
    channels = hints.get("channels") or ()
    return points[:, :, [channels.index(axis) for axis in "xy"] if len(channels) == points.shape[2] else [0, 1]]


def _orders(count: int) -> List[Order]:
    return [order for parts in known.JOINED_PARTS.get(count, ()) for order in itertools.permutations(parts)]


def _order_of(joints: List[str]) -> Optional[Order]:
    return next((order for order in _orders(len(joints)) if known.expanded(order) == joints), None)


def _by_the_body(count: int, rows: np.ndarray, step: int, pose_step: int, hints: Hints) -> Naming:
    """The other clips' order holds unless this one plainly has another, since a clip may show too little to tell."""

    def misfit(order: Order) -> float:
        return _misfit(rows, order, step, pose_step)

    orders = _orders(count)
    usual = [tuple(hints.get("part_order") or ()), _order_of(list(hints.get("source", ())))]
    chosen = next((order for order in usual if order in orders), None)
    if chosen is None or misfit(chosen) == body.NO_BODY:
        (least, best), (second, rival) = sorted(((misfit(order), order) for order in orders), key=lambda o: o[0])[:2]
        # Without a hand at an arm's end, the sides are only custom, which the other clips outweigh.
        if least < CLEARLY_BETTER * second and (chosen is None or least < body.NO_HAND_ON_AN_ARM):
            chosen = best
        elif chosen is None:
            cause = "fit more than one order" if least < body.NO_BODY else "put the hands on the arms in no order"
            rival = rival if least < body.NO_BODY else (*best[-2:], *best[:-2])
            raise ValueError(
                "its {} joints {}, and could be [{}] or [{}], among others; say which with `data.joints`".format(
                    count, cause, ", ".join(best), ", ".join(rival)
                )
            )
    form = "{} as [{}]".format(_MEDIAPIPE.get(count, "a body and hands"), ", ".join(chosen))
    return Naming(form, known.expanded(chosen), {"part_order": list(chosen)})


def _has_visibility(width: int, joints: Sequence[str]) -> bool:
    """Holistic's rows give each of the pose's points a fourth value, and the others' none."""
    return len(joints) > 33 and width == 3 * len(joints) + 33 and set(known.POSE) <= set(joints)


def _with_visibility(rows: np.ndarray, joints: Sequence[str]) -> np.ndarray:
    given = np.array([[True, True, True, name in known.POSE] for name in joints])
    points = np.ones((len(rows), len(joints), 4))
    points[:, given] = rows
    points[:, :, 3] = points[:, :, 3].clip(1e-6)  # it places even the joints that it cannot see
    return points
