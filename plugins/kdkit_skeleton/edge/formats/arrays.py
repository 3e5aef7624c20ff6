"""Arrays, whose shape and values are all that say what they hold."""

import io
import zipfile
from functools import reduce
from operator import mul
from typing import Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from . import joints as known
from .missing import is_at_zero, is_missing, origins_in, part_of, possible_origins
from .orders import Hints, in_bundle, name_joints, unflatten

Clip = Dict[str, Any]

MOST_CLIP_FRAMES = 100_000
MOST_UNPACKED_BYTES = 2**31
LARGEST_CONFIDENCE = 2.0  # a heatmap's peak can pass 1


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


def clip_of(points: Any, joints: Sequence[str], channels: Sequence[str], form: str, **more: Any) -> Clip:
    """With every mark of a missing point made NaN. A (0, 0) that may be an origin stays, for the whole set to judge."""
    require_length(len(points))
    with np.errstate(all="ignore"):
        points = np.array(points, np.float32)
    values = [points[:, :, channels.index(name)] for name in ("x", "y", "confidence") if name in channels]
    seen, at_zero = ~is_missing(*values), is_at_zero(*values)
    if not seen.any():
        raise ValueError("no joint is seen in any of its {} frames".format(len(points)))
    for joint, part in possible_origins(joints, seen, at_zero).items():
        seen[:, joint] = at_zero[:, joint] & seen[:, part].any(1)
    points[~seen] = np.nan
    return dict(more, keypoints=points, joints=list(joints), channels=list(channels), format=form)


def as_numbers(value: Any) -> np.ndarray:
    try:
        array = value if isinstance(value, np.ndarray) else np.array(value, float)  # None becomes NaN
    except (TypeError, ValueError, OverflowError):
        raise ValueError("a clip holds numbers alone, as many in every frame") from None
    if array.dtype.kind not in "fiu":
        raise ValueError("a clip holds numbers alone, not {}".format(array.dtype))
    return np.ma.filled(array.astype(float), np.nan) if isinstance(array, np.ma.MaskedArray) else array


def interpret(value: Any, hints: Hints) -> Clip:
    array = as_numbers(value)
    shape, naming = array.shape, None
    require_length(len(array) if array.ndim else 0)
    if array.ndim == 2:
        array, naming = unflatten(array, hints)
    elif array.ndim == 4 and shape[1:3] == (2, 21):
        array = array.reshape(len(array), 42, -1)
    if array.ndim != 3 or not 2 <= array.shape[2] <= 4:
        raise ValueError("its shape {} is not [frames, joints, 2 to 4 channels]".format(list(shape)))
    form, joints, about = naming or name_joints(array, hints)
    used = about.get("options_used", []) + ["channels"] * bool(hints.get("channels"))
    return clip_of(
        array, joints, _channels(array, joints, hints), "an array of " + form, **dict(about, options_used=used)
    )


def has_depth_for_confidence(array: np.ndarray, channels: Sequence[str]) -> bool:
    """Read by these channels, much of a clip with depth would be missing. COCO's layouts have no depth."""
    if list(channels) != ["x", "y", "confidence"] or array.shape[1] in (17, 133):
        return False
    third = array[:, :, 2][~is_missing(array[:, :, 0], array[:, :, 1]) & np.isfinite(array[:, :, 2])]
    return bool(third.size and ((third < -0.01) & (third != -1)).mean() > 0.25)


def _channels(array: np.ndarray, joints: List[str], hints: Hints) -> List[str]:
    count, given, trained = array.shape[2], hints.get("channels"), hints.get("source_channels", ())
    if given and len(given) != count:
        raise ValueError("it has {} channels, and `data.channels` names {}".format(count, len(given)))
    alike = set(filter(part_of, joints)) == set(filter(part_of, hints.get("source", ())))
    if not given and len(trained) == count and alike and not has_depth_for_confidence(array, trained):
        return list(trained)  # as for an array that is given to the bundle
    if given or count != 3 or hints.get("dimensions") == 3:
        return list(given or ["x", "y", "z", "confidence"][:count])
    if joints in (known.COCO17, known.WHOLEBODY):  # COCO's layouts have no depth
        return ["x", "y", "confidence"]
    if hints.get("third"):
        return ["x", "y", hints["third"]]
    # An estimator's depth is negative somewhere, or 0 at the origin of relative coordinates. A confidence is neither.
    x, y, third = array.transpose(2, 0, 1)
    values = third[np.isfinite(third) & (x != -1)]
    scores = values.size and values.min() >= 0 and 0 < values.max() <= LARGEST_CONFIDENCE
    scores = scores and all(third[:, joints.index(origin)].any() for origin in origins_in(joints, x, y))
    return ["x", "y", "confidence" if scores else "z"]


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


def with_confidences(clip: Dict[str, Any]) -> Dict[str, Any]:
    """OpenHands keeps `confidences` beside `keypoints`; here they become the last channel."""
    if clip.get("confidences") is None:
        return clip
    points, scores = as_numbers(clip["keypoints"]), as_numbers(clip["confidences"])
    if points.ndim != 3 or points.shape[2] not in (2, 3) or scores.shape != points.shape[:2]:
        raise ValueError(
            "`confidences` is [frames, joints] beside `keypoints` of [frames, joints, 2 or 3], not {} beside {}".format(
                list(scores.shape), list(points.shape)
            )
        )
    axes = "xyz"[: points.shape[2]] if clip.get("channels") is None else np.ravel(clip["channels"]).tolist()
    joined = {"keypoints": np.concatenate([points, scores[:, :, None]], 2), "channels": [*axes, "confidence"]}
    return dict({key: value for key, value in clip.items() if key != "confidences"}, **joined)


def from_named(clip: Dict[str, Any], hints: Hints) -> Clip:
    """`keypoints`, with `joints` and `channels` if it names them. Its other keys are kept, to be checked later."""
    clip = with_confidences(clip)
    names: Hints = {
        key: np.array(clip[key]).astype(str).ravel().tolist() for key in ("joints", "channels") if key in clip
    }
    channels = [
        name.lower().replace("visibility", "confidence").replace("score", "confidence")
        for name in names.get("channels", [])
    ]
    if channels and not {"x", "y"} <= set(channels):
        raise ValueError("its `channels` need an x and a y")
    hints = dict(hints, **dict(names, channels=channels or hints.get("channels")))
    if "joints" in names and in_bundle(hints):
        del hints["source"]  # the clip's own names must fit it, unlike the recipe's
    read = interpret(clip["keypoints"], hints)
    clip = {key: value for key, value in clip.items() if key not in ("left_out", "not_read", "part_order")}  # ours
    return dict(clip, **dict(read, options_used=[key for key in read["options_used"] if key not in names]))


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
