"""Each estimator's joints, in its own order and under MediaPipe's names. Left and right are the signer's."""

from typing import Any, Dict, List, Sequence, Tuple

_SIDES = ("left", "right")


def _paired(*parts: str) -> List[str]:
    return ["{}_{}".format(side, part) for part in parts for side in _SIDES]


def _by_side(sides: Sequence[str], *parts: str) -> List[str]:
    return ["{}_{}".format(side, part) for side in sides for part in parts]


def face(count: int) -> List[str]:
    return ["face_{}".format(number) for number in range(count)]


_FINGERS = ["{}_{}".format(f, j) for f in ("index", "middle", "ring", "pinky") for j in ("mcp", "pip", "dip", "tip")]
_HAND = ["wrist", "thumb_cmc", "thumb_mcp", "thumb_ip", "thumb_tip", *_FINGERS]
LEFT_HAND, RIGHT_HAND = (_by_side([side + "_hand"], *_HAND) for side in _SIDES)
HANDS = LEFT_HAND + RIGHT_HAND

_ARMS, _LEGS = _paired("shoulder", "elbow", "wrist"), _paired("hip", "knee", "ankle")
POSE = ["nose", *_by_side(_SIDES, "eye_inner", "eye", "eye_outer"), *_paired("ear"), "mouth_left", "mouth_right"]
POSE += _ARMS + _paired("pinky", "index", "thumb") + _LEGS + _paired("heel", "foot_index")

COCO17 = ["nose", *_paired("eye", "ear"), *_ARMS, *_LEGS]
_FEET = _by_side(_SIDES, "foot_index", "small_toe", "heel")
WHOLEBODY = COCO17 + _FEET + face(68) + HANDS

BODY25 = ["nose", "neck", *_by_side(_SIDES[::-1], "shoulder", "elbow", "wrist"), "mid_hip"]
BODY25 += [*_by_side(_SIDES[::-1], "hip", "knee", "ankle"), "right_eye", "left_eye", "right_ear", "left_ear", *_FEET]
OPENPOSE18 = BODY25[:8] + BODY25[9:19]

H36M17 = ["mid_hip", *_by_side(_SIDES[::-1], "hip", "knee", "ankle"), "spine", "neck", "nose", "head"]
H36M17 += _by_side(_SIDES, "shoulder", "elbow", "wrist")

NTU25 = ["mid_hip", "spine", "neck", "head", *_by_side(_SIDES, "shoulder", "elbow", "wrist", "palm")]
NTU25 += [*_by_side(_SIDES, "hip", "knee", "ankle", "foot_index"), "spine_top", *_by_side(_SIDES, "index", "thumb")]

SIGN27 = ["nose", *_ARMS] + [hand[n] for hand in (LEFT_HAND, RIGHT_HAND) for n in (0, 4, 5, 8, 9, 12, 13, 16, 17, 20)]

PARTS = {
    "pose": POSE,
    "pose25": POSE[:25],
    "face": face(468),
    "face478": face(478),
    "face70": face(70),
    "left_hand": LEFT_HAND,
    "right_hand": RIGHT_HAND,
    "wholebody": WHOLEBODY,
    "coco17": COCO17,
    "h36m17": H36M17,
    "body25": BODY25,
    "ntu25": NTU25,
    "sign27": SIGN27,
}

KNOWN_BY_COUNT = {
    17: ("COCO's 17 joints", COCO17),
    27: ("the 27 sign joints", SIGN27),
    33: ("MediaPipe's pose", POSE),
    42: ("MediaPipe's hands", HANDS),
    133: ("COCO-WholeBody", WHOLEBODY),
}
AMBIGUOUS = {21: "one hand, [right_hand] or [left_hand]", 25: "[body25], [ntu25] or MediaPipe's [pose25]"}

# Scripts join these parts in any order, so the count alone does not say which point is which.
JOINED_PARTS: Dict[int, List[Tuple[str, ...]]] = {
    59: [("coco17", "left_hand", "right_hand")],
    67: [("body25", "left_hand", "right_hand"), ("pose25", "left_hand", "right_hand")],
    75: [("pose", "left_hand", "right_hand")],
    137: [("body25", "face70", "left_hand", "right_hand")],
    543: [("pose", "face", "left_hand", "right_hand")],
    553: [("pose", "face478", "left_hand", "right_hand")],
}


def expanded(parts: Sequence[Any]) -> List[str]:
    """From parts, single joints' names, and numbers of points to pass over."""
    names: List[str] = []
    for part in parts:
        skipped = ["unused_{}".format(len(names) + n) for n in range(part)] if isinstance(part, int) else None
        names += PARTS.get(part, [part]) if skipped is None else skipped
    return names
