"""A clip as a CSV file: a row for each frame, or a row for each frame and point."""

import csv
import io
import re
from typing import Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from . import joints as known
from .arrays import Clip, from_named, interpret, require_length
from .orders import Hints

TABLE_EXTENSIONS = (".csv", ".tsv", ".txt")
MOST_TABLE_BYTES = 2**28
MOST_TITLE_LINES = 4
_BYTES_JUDGED = 2**18
# Tables of labels have numbers too, such as a box's two corners or a range of frames.
FEWEST_POINTS, FEWEST_BARE_COLUMNS, FEWEST_NAMED_COLUMNS = 3, 6, 30

_CHANNELS = dict.fromkeys(("c", "conf", "confidence", "score", "likelihood"), "confidence")
_CHANNELS.update(dict.fromkeys(("v", "vis", "visibility"), "visibility"), x="x", y="y", z="z")
_FRAME = re.compile("frames?(_?(id|idx|index|no|num|number))?")
_TIME = re.compile("t|time(_?stamp)?(_?(s|ms|sec))?|seconds")
_ROW_NUMBER = re.compile("|index|unnamed_0")
_LABEL = re.compile("label|class(_name|_id)?|gloss|sign|gesture|action|word")
_CLIP = re.compile("(file|clip|video|sample|sequence)(_?(id|name|path))?|path")
_POINT = re.compile("(landmark|keypoint|joint|point)(_?(id|idx|index|name))?")
_PART = re.compile("type|part|hand|handedness")
_PARTS = {"pose": "pose", "face": "face", "lh": "left_hand", "left": "left_hand", "lefthand": "left_hand"}
_PARTS.update(rh="right_hand", right="right_hand", righthand="right_hand")
_KNOWN_JOINTS = {name for joints in known.PARTS.values() for name in joints}

Rows = List[List[str]]


def holds_a_clip(content: bytes) -> bool:
    """Rather than labels. Judged on its first two rows."""
    try:
        rows = _rows(b"\n".join(content[:_BYTES_JUDGED].strip().splitlines()[: MOST_TITLE_LINES + 2]))[:2]
    except ValueError:
        return False
    if not rows or all(map(_is_number, rows[0])):
        return bool(rows) and len(rows[0]) >= FEWEST_BARE_COLUMNS
    header = list(map(_plain, rows[0]))
    if len(_point_columns(header)) >= FEWEST_POINTS or _is_long(header):
        return True
    kept = [cell for name, cell in zip(header, rows[-1]) if not _LABEL.fullmatch(name)]
    return len(kept) >= FEWEST_NAMED_COLUMNS and all(map(_is_number, kept)) and bool(set(kept) - {"0", "1"})


def from_table(content: bytes, hints: Hints) -> Clip:
    if len(content) > MOST_TABLE_BYTES:
        raise ValueError("a table may have {} MiB at most".format(MOST_TABLE_BYTES >> 20))
    rows = _rows(content)
    require_length(min(len(rows), 1))
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise ValueError("its row {} has {} values, and its first {}".format(number, len(row), len(rows[0])))
    numbered = [cell for cell in rows[0] if cell] == [str(n) for n in range(sum(map(bool, rows[0])))]  # by pandas
    if all(map(_is_number, rows[0])) and not (numbered and any(rows[0])):
        rows.insert(0, ["frame" if n == 0 and _counts_up(rows) else str(n) for n in range(len(rows[0]))])
    given, header = rows[0], list(map(_plain, rows[0]))
    require_length(min(len(rows) - 1, 1))
    columns = [list(column) for column in zip(*rows[1:])]
    about = _about(header, columns)
    points = _point_columns(header)
    if _is_long(header):
        clip, used = _from_long(header, columns, hints)
    elif len(points) >= FEWEST_POINTS:
        order, used = _frame_order(header, columns), [n for point in points.values() for n in point.values()]
        values = [{channel: _numbers(given[n], columns[n])[order] for channel, n in p.items()} for p in points.values()]
        clip = _from_points(list(points), values, hints)
    else:
        others = (_FRAME, _TIME, _ROW_NUMBER, _LABEL, _CLIP)
        used = [n for n, name in enumerate(header) if not any(kind.fullmatch(name) for kind in others)]
        flat = np.array([_numbers(given[n], columns[n]) for n in used]).reshape(len(used), len(rows) - 1).T
        clip = interpret(flat[_frame_order(header, columns)], hints)
    understood = (_FRAME, _ROW_NUMBER, _LABEL)
    unread = [
        given[n]
        for n in sorted(set(range(len(given))) - set(used))
        if not any(k.fullmatch(header[n]) for k in understood)
    ]
    form = clip["format"].replace("an array", "a table", 1)
    return dict(clip, format=form, not_read={"Columns of clips that are not read": unread}, **about)


def _rows(content: bytes) -> Rows:
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").strip("\r\n")
        widest = max(text.split("\n", MOST_TITLE_LINES + 1)[: MOST_TITLE_LINES + 1], key=len)
        separator = next((mark for mark in "\t;|," if mark in widest), " ")
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in reader if row]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError("it cannot be read as a table in UTF-8: {}".format(error)) from None
    titles = 0
    # A title has a few words and no more; a row of numbers alone, even an empty one, is a frame.
    for number, row in enumerate(rows[:MOST_TITLE_LINES]):
        filled = [cell for cell in row if cell]
        if filled and (all(map(_is_number, filled)) or 2 * len(filled) >= len(rows[-1])):
            break
        titles = number + 1 if filled or titles else 0
    return rows[titles:]


def _plain(name: str) -> str:
    """`leftHand0X` and `left_hand.0.x` are both `left_hand_0_x`."""
    return "_".join(re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _number(cell: str) -> float:
    """Where a comma is left within a cell, it is a decimal mark."""
    return np.nan if cell.lower() in ("", "na", "n/a", "none", "null") else float(cell.replace(",", "."))


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True


def _numbers(name: str, cells: Sequence[str]) -> np.ndarray:
    try:
        return np.array([_number(cell) for cell in cells])
    except ValueError:
        wrong = next(cell for cell in cells if not _is_number(cell))
        raise ValueError("its column {} has {!r:.30}, which is not a number".format(name, wrong)) from None


def _counts_up(rows: Rows) -> bool:
    """Whether a first column with no name numbers the frames."""
    return (
        rows[0][0] in ("0", "1")
        and len(rows) > 1
        and all(row[0] == str(n) for n, row in enumerate(rows, int(rows[0][0])))
    )


def _find(header: Sequence[str], kind: Any) -> Optional[int]:
    return next((number for number, name in enumerate(header) if kind.fullmatch(name)), None)


def _about(header: List[str], columns: Rows) -> Dict[str, str]:
    """Its label, if it gives one."""
    for number, name in enumerate(header):
        if (_LABEL.fullmatch(name) or _CLIP.fullmatch(name)) and len(set(columns[number])) > 1:
            raise ValueError(
                "its rows differ in `{}`, so it holds several clips; save each in its own file".format(name)
            )
    label = _find(header, _LABEL)
    return {"label": columns[label][0]} if label is not None and columns[label][0] else {}


def _frame_order(header: List[str], columns: Rows) -> np.ndarray:
    column = _find(header, _FRAME)
    if column is None or not all(map(_is_number, columns[column])):
        return np.arange(len(columns[0]))
    frames = _numbers(header[column], columns[column])
    if len(np.unique(frames)) < len(frames):
        raise ValueError("several of its rows have the same frame, so it holds more than one clip, person or hand")
    return np.argsort(frames, kind="mergesort")


def _point_columns(header: Sequence[str]) -> Dict[str, Dict[str, int]]:
    """For each point with an x and a y, its channels' columns: from names such as `x0`, `nose_x` or `x_left_hand_0`."""
    points: Dict[str, Dict[str, int]] = {}
    for number, name in enumerate(header):
        words = name.split("_")
        marks = [n for n, word in enumerate(words) if word in _CHANNELS]
        marks = [n for n in marks if words[n] in "xyz"] or marks
        if marks and len(words) > 1:
            channel = _CHANNELS[words.pop(marks[-1])]
            point = "_".join(words)
            while channel in points.get(point, ()):  # a second hand under the same names
                point += "_again"
            points.setdefault(point, {})[channel] = number
    return {point: own for point, own in points.items() if "x" in own and "y" in own}


def _is_long(header: Sequence[str]) -> bool:
    return {"x", "y"} <= set(header) and None not in (_find(header, _FRAME), _find(header, _POINT))


def _from_long(header: List[str], columns: Rows, hints: Hints) -> Tuple[Clip, List[int]]:
    """With the columns that it has read."""
    frame, part, point = (_find(header, kind) for kind in (_FRAME, _PART, _POINT))
    assert frame is not None
    naming = [number for number in (part, point) if number is not None]
    names = [_plain(" ".join(cells)) for cells in zip(*(columns[number] for number in naming))]
    frames, rows = np.unique(_numbers(header[frame], columns[frame]), return_inverse=True)
    require_length(len(frames))
    if len(set(zip(rows.tolist(), names))) < len(names):
        raise ValueError("several of its rows have the same frame and point, so it holds more than one person or hand")
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    if len(places) * len(frames) > 100 * len(names) + 10**6:
        raise ValueError("nearly every row names another point")
    channels = {_CHANNELS[name]: number for number, name in enumerate(header) if name in _CHANNELS}
    values = np.full((len(channels), len(places), len(frames)), np.nan)
    values[:, [places[name] for name in names], rows] = [_numbers(header[n], columns[n]) for n in channels.values()]
    ordered = sorted(places, key=int) if all(name.isdecimal() for name in places) else list(places)
    points = [dict(zip(channels, values[:, places[name]])) for name in ordered]
    return _from_points(ordered, points, hints, hands_may_be_absent=True), [*naming, *channels.values()]


def _from_points(
    names: List[str], points: List[Dict[str, np.ndarray]], hints: Hints, hands_may_be_absent: bool = False
) -> Clip:
    axes = [axis for axis in "xyz" if any(axis in point for point in points)]
    ones = np.ones(len(points[0]["x"]))
    values = [[point.get(axis, ones * np.nan) for axis in axes] for point in points]
    if any("confidence" in point or "visibility" in point for point in points):
        axes.append("confidence")
        for own, point in zip(values, points):
            # MediaPipe places even the joints that it cannot see, and leaves a hand's visibility at 0.
            own.append(point.get("confidence", np.fmax(point.get("visibility", ones), 1e-6)))
    clip = {"keypoints": np.array(values).transpose(2, 0, 1), "channels": axes}
    joints = _joint_names(names, hints)
    if joints is not None:
        # With a row for each point that was found, a hand that was never found has none.
        has_sides = hands_may_be_absent and set(joints) & set(known.HANDS + known.POSE[17:23])
        absent = [name for name in known.HANDS if name not in joints] if has_sides else []
        nothing = np.full((len(ones), len(absent), len(axes)), np.nan)
        clip.update(joints=joints + absent, keypoints=np.concatenate([clip["keypoints"], nothing], 1))
    return from_named(clip, hints)


def _joint_names(names: List[str], hints: Hints) -> Optional[List[str]]:
    """None if the header only numbers its points, or calls them nothing that is known."""
    own = {_plain(name): name for name in hints.get("own", ())}
    numbered: Dict[str, Dict[int, str]] = {}
    for name in names:
        found = re.fullmatch(r"([a-z]+)(?:_hand)?(?:_landmarks?|_lm)?_(\d{1,4})", name)
        if found and found.group(1) in _PARTS:
            numbered.setdefault(_PARTS[found.group(1)], {})[int(found.group(2))] = name
    resolved: Dict[str, str] = {}
    for part, numbers in numbered.items():
        joints = known.PARTS["face478" if part == "face" else part]
        if part == "pose" and len(numbers) in (17, 18, 25) and max(numbers) <= len(numbers):
            return None  # some other body than MediaPipe's
        first = int(sorted(numbers) == list(range(1, len(joints) + 1)))
        resolved.update((name, joints[n - first]) for n, name in numbers.items() if n - first < len(joints))
    for name in names:
        joint = re.sub("^pose_|_finger", "", name)
        joint = next((j for j in (joint, joint.replace("_", "_hand_", 1)) if j in _KNOWN_JOINTS), "")
        if joint in ("left_wrist", "right_wrist") and joint.replace("wrist", "elbow") not in names:
            joint = joint.replace("_", "_hand_") if joint.replace("wrist", "thumb_cmc") in names else joint
        if name in own or joint:
            resolved[name] = own.get(name, joint)
    return (
        [resolved.get(name, name) for name in names]
        if 2 * len(resolved) > len(names) or (own and set(own) <= set(names))
        else None
    )
