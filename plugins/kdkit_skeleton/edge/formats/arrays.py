"""Arrays, whose shape and values are all that say what they hold."""

import io
import zipfile
from functools import reduce
from operator import mul
from typing import Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from . import joints as known

Clip = Dict[str, Any]
Hints = Dict[str, Any]
"""What the user has said: `joints` and `channels`. Also the layout's joints as `own`, its `dimensions`, and in a
bundle the training data's joints as `source`. `third` is what most clips of a set have as their third channel."""

MOST_CLIP_FRAMES = 100_000
MOST_UNPACKED_BYTES = 2**31
LARGEST_CONFIDENCE = 2.0  # a heatmap's peak can pass 1

_WITH_VISIBILITY = {132: [], 258: known.HANDS, 1662: known.face(468) + known.HANDS}
_FLAT = {84: 42, 99: 33, 126: 42, 150: 75, 225: 75, 1629: 543}


def load_npy(content: bytes) -> np.ndarray:
    """Without believing its header about how much memory to take."""
    file = io.BytesIO(content)
    try:
        first = np.lib.format.read_magic(file) == (1, 0)
        shape, fortran, dtype = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(
            file
        )
    except Exception:  # NumPy parses the header as Python, which fails in many ways
        raise ValueError("it is empty or cut short, or not an .npy array") from None
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are never run; save an array of numbers")
    count = reduce(mul, shape, 1)
    if min(shape, default=0) < 0 or not dtype.itemsize or count * dtype.itemsize > len(content) - file.tell():
        raise ValueError("it is cut short: its header promises the shape {}".format(shape))
    return np.frombuffer(content, dtype, count, file.tell()).reshape(shape, order="F" if fortran else "C")


def require_length(frames: int) -> None:
    if not 0 < frames <= MOST_CLIP_FRAMES:
        raise ValueError("it has {:,} frames, and a clip has from 1 to {:,}".format(frames, MOST_CLIP_FRAMES))


def is_missing(x: np.ndarray, y: np.ndarray, confidence: Any = 1.0) -> np.ndarray:
    """Estimators mark a missing point with NaN, with no confidence, or with x and y both 0 or both -1."""
    with np.errstate(all="ignore"):
        return ~np.isfinite(x + y) | ((x == y) & ((x == 0) | (x == -1))) | (confidence <= 0)


def clip_of(points: Any, joints: Sequence[str], channels: Sequence[str], form: str, **more: Any) -> Clip:
    """With every mark of a missing point made NaN."""
    require_length(len(points))
    with np.errstate(all="ignore"):
        points = np.array(points, np.float32)
    missing = is_missing(*(points[:, :, channels.index(name)] for name in ("x", "y", "confidence") if name in channels))
    if missing.all():
        raise ValueError("no joint is seen in any of its {} frames".format(len(points)))
    points[missing] = np.nan
    return dict(more, keypoints=points, joints=list(joints), channels=list(channels), format=form)


def as_numbers(value: Any) -> np.ndarray:
    try:
        array = value if isinstance(value, np.ndarray) else np.array(value, float)  # None becomes NaN
    except (TypeError, ValueError, OverflowError):
        raise ValueError("a clip holds numbers alone, as many in every frame") from None
    if array.dtype.kind not in "fiu":
        raise ValueError("a clip holds numbers alone, not {}".format(array.dtype))
    return array


def interpret(value: Any, hints: Hints) -> Clip:
    array = as_numbers(value)
    shape, named = array.shape, known.expanded(hints.get("joints") or [])
    require_length(len(array) if array.ndim else 0)
    if array.ndim == 2 and named and shape[1] not in [len(named) * channels for channels in (2, 3, 4)]:
        named = []  # they describe some other files
    if array.ndim == 2 and shape[1] in _WITH_VISIBILITY and not named:
        return _holistic(array)
    if array.ndim == 2:
        own = len(hints.get("own", ()))
        count = len(named) or _FLAT.get(shape[1]) or (own if shape[1] == own * hints.get("dimensions", 2) else 0)
        array = array.reshape(len(array), count, -1) if count and shape[1] % count == 0 else array
    elif array.ndim == 4 and shape[1:3] == (2, 21):
        array = array.reshape(len(array), 42, -1)
    if array.ndim != 3 or not 2 <= array.shape[2] <= 4:
        advice = "; if a frame is one flat row, name its joints with `data.joints`" if array.ndim == 2 else ""
        raise ValueError("its shape {} is not [frames, joints, 2 to 4 channels]{}".format(list(shape), advice))
    form, joints = joints_for(array.shape[1], hints)
    return clip_of(array, joints, _channels(array, hints), "an array of " + form)


def joints_for(count: int, hints: Hints) -> Tuple[str, List[str]]:
    """What they are called together, and each one's name."""
    named, own = known.expanded(hints.get("joints") or []), hints.get("own", [])
    if len(named) == count or (len(own) == count and not named):
        return ("the joints named", named) if named else ("the layout's joints", own)
    if len(hints.get("source", ())) == count and not named:
        return "the training data's joints", hints["source"]
    if named and count not in known.KNOWN_BY_COUNT:
        raise ValueError("it has {} joints, and `data.joints` names {}".format(count, len(named)))
    if count in known.KNOWN_BY_COUNT:
        return known.KNOWN_BY_COUNT[count]
    if count in known.AMBIGUOUS:
        raise ValueError(
            "its {} joints could be {}; say which with `data.joints`".format(count, known.AMBIGUOUS[count])
        )
    raise ValueError(
        "it has {} joints, which is no layout that kdkit knows. List them with `data.joints`, such as "
        "[left_hand, right_hand, left_shoulder, right_shoulder, 12], where a number passes over points".format(count)
    )


def _channels(array: np.ndarray, hints: Hints) -> List[str]:
    count, given = array.shape[2], hints.get("channels")
    if given and len(given) != count:
        raise ValueError("it has {} channels, and `data.channels` names {}".format(count, len(given)))
    if given or count != 3 or hints.get("dimensions") == 3:
        return list(given or ["x", "y", "z", "confidence"][:count])
    if array.shape[1] in (17, 133) or hints.get("third"):  # COCO's layouts have no depth
        return ["x", "y", "confidence" if array.shape[1] in (17, 133) else hints["third"]]
    # An estimator's depth is negative somewhere, and a confidence is not.
    third = array[:, :, 2][np.isfinite(array[:, :, 2]) & (array[:, :, 0] != -1)]
    scores = third.size and third.min() >= 0 and 0 < third.max() <= LARGEST_CONFIDENCE
    return ["x", "y", "confidence" if scores else "z"]


def _holistic(rows: np.ndarray) -> Clip:
    """Flat frames in which the pose's points have a visibility, and the others' none."""
    pose, others = (
        rows[:, :132].reshape(len(rows), 33, 4),
        rows[:, 132:].reshape(len(rows), (rows.shape[1] - 132) // 3, 3),
    )
    points = np.concatenate([pose, np.concatenate([others, np.ones((*others.shape[:2], 1))], 2)], 1)
    points[:, :33, 3] = points[:, :33, 3].clip(1e-6)  # it places even the joints that it cannot see
    joints = known.POSE + _WITH_VISIBILITY[rows.shape[1]]
    return clip_of(points, joints, ["x", "y", "z", "confidence"], "MediaPipe Holistic's flat rows")


def from_sam_slr(sample: np.ndarray) -> Clip:
    """[3, frames, 27, 1]. A short clip was repeated from its start to fill the frames, and is cut back."""
    frames = np.array(sample[..., 0]).transpose(1, 2, 0)
    rows = frames.reshape(len(frames), -1)
    repeats = np.flatnonzero((rows[1:] == rows[:1]).all(1)) + 1
    length = next((n for n in repeats if (rows[n:] == rows[:-n]).all()), len(rows))
    if (frames[:, 1:, 2] < 0).mean() > 0.1:
        raise ValueError("it is a bone or motion stream; kdkit reads the joint stream, and derives the others")
    return clip_of(frames[:length], known.SIGN27, ["x", "y", "confidence"], "SAM-SLR's arrays")


def is_sam_slr(shape: Sequence[int]) -> bool:
    return len(shape) == 5 and (shape[1], shape[3], shape[4]) == (3, 27, 1)


def attempt(read: Any, *arguments: Any) -> Clip:
    """For one clip among a file's many, whose fault should not hide the others'."""
    try:
        return dict(read(*arguments))
    except ValueError as error:
        return {"fault": str(error)}


def clips_in_array(array: np.ndarray, hints: Hints) -> List[Tuple[Optional[str], Clip]]:
    if is_sam_slr(array.shape):
        return [(str(row), attempt(from_sam_slr, as_numbers(sample))) for row, sample in enumerate(array)]
    return [(None, from_sam_slr(as_numbers(array)) if is_sam_slr((1, *array.shape)) else interpret(array, hints))]


def from_named(clip: Dict[str, Any], hints: Hints) -> Clip:
    """`keypoints`, with `joints` and `channels` if it names them. Its other keys are kept, to be checked later."""
    names: Hints = {
        key: np.array(clip[key]).astype(str).ravel().tolist() for key in ("joints", "channels") if key in clip
    }
    channels = [
        name.lower().replace("visibility", "confidence").replace("score", "confidence")
        for name in names.get("channels", [])
    ]
    if channels and not {"x", "y"} <= set(channels):
        raise ValueError("its `channels` need an x and a y")
    return dict(
        clip, **interpret(clip["keypoints"], dict(hints, **dict(names, channels=channels or hints.get("channels"))))
    )


def clips_in_npz(content: bytes, hints: Hints) -> List[Tuple[Optional[str], Clip]]:
    """One clip, or packed clips."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(info.file_size for info in archive.infolist()) > max(MOST_UNPACKED_BYTES, len(content)):
                raise ValueError("it unpacks to more than {} GiB".format(MOST_UNPACKED_BYTES >> 30))
            members = {name[:-4]: archive.read(name) for name in archive.namelist() if name.endswith(".npy")}
    except Exception as error:  # zipfile and zlib each fail in several ways
        raise ValueError("it cannot be read as an .npz: {}".format(error)) from None
    saved = {name: load_npy(member) for name, member in members.items()}
    if "keypoints" not in saved and len(saved) != 1:
        raise ValueError("an .npz needs `keypoints`, and this has: {}".format(", ".join(saved) or "nothing"))
    if "lengths" not in saved:
        return [(None, from_named(saved if "keypoints" in saved else {"keypoints": saved.popitem()[1]}, hints))]
    lacking = [key for key in ("keypoints", "ids", "joints", "channels") if key not in saved]
    if lacking or saved["lengths"].dtype.kind not in "iu" or saved["ids"].shape != (saved["lengths"].size,):
        raise ValueError("as packed clips, it lacks {}".format(", ".join(lacking) or "a length for each id"))
    each = {
        key: np.broadcast_to(saved[key], saved["ids"].shape) for key in ("aspect", "fps", "estimator") if key in saved
    }
    parts = np.split(saved["keypoints"], np.cumsum(saved["lengths"])[:-1])
    names = {key: saved[key] for key in ("joints", "channels")}
    return [
        (str(name), dict(names, keypoints=part, format="packed clips", **{key: each[key][row] for key in each}))
        for row, (name, part) in enumerate(zip(saved["ids"], parts))
    ]
