"""One clip, written as each estimator or toolkit would. Positions here are the formats' own documented ones."""

import json
import pickle
from pathlib import Path

import numpy as np

HAND = [0, 4, 5, 8, 9, 12, 13, 16, 17, 20]
MEDIAPIPE_BODY, COCO_BODY, OPENPOSE_BODY = [0, 11, 12, 13, 14, 15, 16], [0, 5, 6, 7, 8, 9, 10], [0, 5, 2, 6, 3, 7, 4]
WHOLEBODY = COCO_BODY + [91 + n for n in HAND] + [112 + n for n in HAND]


def signing(seed=0, frames=12):
    """[frames, 27, 2] in a frame 1 high and 1.5 wide, with the left hand lost for a while."""
    generator = np.random.default_rng(seed)
    body = np.array([[0.75, 0.2], [0.9, 0.4], [0.6, 0.4], [1.0, 0.6], [0.5, 0.6], [1.0, 0.45], [0.5, 0.45]])
    hands = [wrist + generator.uniform(-0.04, 0.04, (10, 2)) for wrist in body[5:]]
    clip = np.concatenate([body, *hands]) + generator.normal(0, 0.004, (frames, 27, 2)).cumsum(0)
    clip[3:6, 7:17] = np.nan
    return clip


def spread(clip, positions, count, missing=0.0):
    """The 27 joints among `count`, with a third channel that is 0.8 where a point is seen."""
    full = np.full((len(clip), count, 3), missing)
    with_scores = np.concatenate([clip, np.full((*clip.shape[:2], 1), 0.8)], 2)
    full[:, positions] = np.where(np.isnan(clip[..., :1]), missing, with_scores)
    return full


def holistic(clip, missing=0.0):
    """[frames, 75, 3] in fractions of the frame, with a depth."""
    full = spread(clip / [1.5, 1], MEDIAPIPE_BODY + [33 + n for n in HAND] + [54 + n for n in HAND], 75, missing)
    full[..., 2] = np.where(full[..., 2] == 0.8, -0.1, full[..., 2])
    return full


def flat_rows(clip, face):
    full = holistic(clip)
    pose = np.concatenate([full[:, :33], np.ones((len(clip), 33, 1))], 2)
    return np.concatenate(
        [part.reshape(len(clip), -1) for part in (pose, np.zeros((len(clip), face * 3)), full[:, 33:])], 1
    )


def looped(clip, pixels=512):
    """SAM-SLR's [3, 150, 27, 1]."""
    return (
        spread(clip * pixels, list(range(27)), 27)[np.arange(150) % len(clip)]
        .transpose(2, 0, 1)[..., None]
        .astype(np.float32)
    )


def with_bystander(people):
    """[frames, 2, ...]: someone larger who stands still, listed first in every other frame."""
    still = np.broadcast_to(people[0] * [1.6, 1.6, 1] + [2500, 0, 0], people.shape) * (people[0, :, 2:] > 0)
    pairs = np.stack([still, people], 1)
    pairs[::2] = pairs[::2, ::-1]
    return pairs


def _saved(path, array):
    np.save(path, array)
    return f"{path}.npy"


def _json(path, value):
    Path(f"{path}.json").write_text(json.dumps(value), encoding="utf-8")
    return f"{path}.json"


def _per_frame(path, clip):
    Path(path).mkdir()
    for number, row in enumerate(flat_rows(clip, 468), 1):
        np.save(Path(path, f"{number}.npy"), row)
    return path


def _include(path, clip):
    full = holistic(clip, np.nan)
    hands = np.stack([full[:, 33:54], full[:, 54:]])
    hands[:, ::3] = hands[::-1, ::3]  # its slots are not sides
    parts = {"pose": full[:, :33], "hand1": hands[0], "hand2": hands[1]}
    return _json(
        path, {f"{name}_{axis}": part[..., n].tolist() for name, part in parts.items() for n, axis in enumerate("xy")}
    )


def _openpose(path, clip):
    Path(path).mkdir()
    people = with_bystander(spread(clip * 1080, OPENPOSE_BODY + [25 + n for n in HAND] + [46 + n for n in HAND], 67))
    keys = {
        "pose_keypoints_2d": slice(25),
        "hand_left_keypoints_2d": slice(25, 46),
        "hand_right_keypoints_2d": slice(46, 67),
    }
    for number, frame in enumerate(people):
        listed = [{key: person[part].ravel().tolist() for key, part in keys.items()} for person in frame]
        _json(Path(path, f"{Path(path).name}_{number:012}_keypoints"), {"version": 1.3, "people": listed})
    return path


def annotation(clip, **more):
    people = with_bystander(spread(clip * 720, WHOLEBODY, 133)).swapaxes(0, 1).astype(np.float32)
    return {"keypoint": people[..., :2], "keypoint_score": people[..., 2], "img_shape": (720, 1080), **more}


def _pyskl(path, clip):
    Path(f"{path}.pkl").write_bytes(pickle.dumps(annotation(clip), protocol=2 + len(clip) % 4))
    return f"{path}.pkl"


def _mmpose(path, clip):
    frames = [
        [{"keypoints": person[:, :2].tolist(), "keypoint_scores": person[:, 2].tolist()} for person in people]
        for people in with_bystander(spread(clip * 720, WHOLEBODY, 133))
    ]
    return _json(path, [{"frame_id": number, "instances": people} for number, people in enumerate(frames)])


def openhands(clip):
    full = holistic(clip)
    return {"keypoints": full, "confidences": (full[..., 2] != 0).astype(float)}


def _openhands(path, clip):
    Path(f"{path}.pkl").write_bytes(pickle.dumps(openhands(clip), protocol=4))
    return f"{path}.pkl"


def _csv(path, clip):
    rows = holistic(clip).reshape(len(clip), -1)
    header = ",".join(["frame", *(f"{axis}{joint}" for joint in range(75) for axis in "xyz")])
    np.savetxt(f"{path}.csv", np.c_[np.arange(len(rows)), rows], "%.9g", ",", header=header, comments="")
    return f"{path}.csv"


def _parquet(path, clip):
    import pyarrow.parquet

    full, parts = holistic(clip, np.nan), {"left_hand": range(33, 54), "pose": range(33), "right_hand": range(54, 75)}
    rows = [
        {"frame": 20 + number, "type": part, "landmark_index": index} | dict(zip("xyz", frame[joint], strict=True))
        for number, frame in enumerate(full)
        for part, joints in parts.items()
        for index, joint in enumerate(joints)
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), f"{path}.parquet")
    return f"{path}.parquet"


def _pose(path, clip):
    from pose_format import Pose
    from pose_format.numpy import NumPyPoseBody
    from pose_format.pose_header import PoseHeader, PoseHeaderComponent, PoseHeaderDimensions

    sizes = {"POSE_LANDMARKS": 33, "LEFT_HAND_LANDMARKS": 21, "RIGHT_HAND_LANDMARKS": 21}
    parts = [
        PoseHeaderComponent(name, list(map(str, range(n))), [(0, 1)], [(0, 0, 0)], "XYZC") for name, n in sizes.items()
    ]
    full = holistic(clip)[:, None]
    body = NumPyPoseBody(25, full * [900, 600, 1], (full[..., 2] != 0).astype(float))
    with open(f"{path}.pose", "wb") as file:
        Pose(PoseHeader(0.2, PoseHeaderDimensions(900, 600, 0), parts), body).write(file)
    return f"{path}.pose"


WRITERS = {
    "wholebody": lambda path, clip: _saved(f"{path}_color.mp4", spread(clip * 512, WHOLEBODY, 133)),
    "sam_slr": lambda path, clip: _saved(path, looped(clip)),
    "holistic": lambda path, clip: _saved(path, holistic(clip, -1.0)),
    "holistic_flat": lambda path, clip: _saved(path, flat_rows(clip, 0)),
    "per_frame": _per_frame,
    "include": _include,
    "openpose": _openpose,
    "pyskl": _pyskl,
    "mmpose": _mmpose,
    "openhands": _openhands,
    "csv": _csv,
    "parquet": _parquet,
    "pose": _pose,
    "plain": lambda path, clip: _json(path, np.where(np.isnan(clip), None, 4000 * clip).tolist()),
}
"""`write(path without extension, clip)` gives the file or folder."""
IN_FRACTIONS = {"holistic", "holistic_flat", "per_frame", "include", "parquet", "openhands", "csv"}


def write_sam_slr(folder, split, names, labels, clips, label_file=None):
    Path(folder).mkdir(exist_ok=True)
    np.save(Path(folder, f"{split}_data_joint.npy"), np.stack([looped(clip) for clip in clips]))
    Path(folder, label_file or f"{split}_label.pkl").write_bytes(pickle.dumps((list(names), list(map(int, labels)))))
