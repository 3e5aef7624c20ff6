"""Which joint each point is: by the body, by `joints`, by a table's header; and origins that are not missing."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from kdkit_skeleton.edge import Preparer, formats
from kdkit_skeleton.edge.formats.arrays import interpret
from kdkit_skeleton.edge.formats.joints import H36M17, HANDS, NTU25, POSE, RIGHT_HAND, expanded
from support.clip_files import openhands
from support.clips import inputs, open_source, pack
from support.runs import alone, refusal, shared

USUAL = ("pose", "left_hand", "right_hand")
HANDS_FIRST = ("left_hand", "right_hand", "pose")
BODY = {"nose": (0.5, 0.2), "shoulder": (0.62, 0.4), "elbow": (0.7, 0.58), "wrist": (0.66, 0.45), "hip": (0.58, 0.9)}


def person(seed=0, frames=14):
    """Every one of Holistic's points by name, each [frames, 3], in fractions of the frame."""
    generator, points = np.random.default_rng(seed), {}
    for name in POSE:
        x, y = BODY.get(name.rpartition("_")[2], BODY["nose" if POSE.index(name) < 11 else "hip"])
        points[name] = np.array([1 - x if "right" in name else x, y, -0.3])
    for number, name in enumerate(HANDS):
        finger, knuckle = divmod(number % 21 - 1, 4)
        reach = 0.02 * (knuckle + 1) * (number % 21 > 0)
        offset = [reach * np.sin(0.4 * finger - 0.8), -reach * np.cos(0.4 * finger - 0.8), 0.3 - reach]
        points[name] = points[name.partition("_")[0] + "_wrist"] + offset
    points |= {name: points["nose"] + generator.normal(0, 0.03, 3) for name in expanded(["face"])}
    return {name: point + generator.normal(0, 0.002, (frames, 3)).cumsum(0) for name, point in points.items()}


def stacked(points, order=USUAL):
    return np.stack([points[name] for name in expanded(order)], 1)


def flat(points, order=USUAL, visibility=False):
    extra = {name: [np.full((len(points[name]), 1), 0.9)] for name in POSE if visibility}
    return np.concatenate([part for name in expanded(order) for part in [points[name], *extra.get(name, [])]], 1)


def read(array, **hints):
    np.save("clip.npy", array)
    return named(formats.read_clips("clip.npy", hints)[0][1])


def named(clip):
    return dict(zip(clip["joints"], clip["keypoints"].swapaxes(0, 1), strict=True))


def assert_same(read_back, points, order=USUAL):
    np.testing.assert_allclose(stacked(read_back, order)[..., :3], stacked(points, order), atol=1e-6)


def folder(arrays):
    for number, array in enumerate(arrays):
        Path("clips", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        np.save(Path("clips", "ab"[number % 2], f"clip{number}.npy"), array)
    return "clips"


def stream_of(source):
    settings = source.edge().settings
    manifest = {"task": {"settings": {"threshold": 0.5}}, "data": {"settings": settings}}
    predictor = SimpleNamespace(preparer=Preparer(settings), manifest=manifest, classes=source.spec.classes)
    return predictor.preparer.stream(predictor, fps=1000)  # so quick that it never asks the model


@pytest.mark.parametrize("order", list(itertools.permutations(USUAL)))
def test_the_body_tells_the_order_of_the_parts(order):
    points, with_face = person(), (order[0], "face", *order[1:])
    for array in (
        stacked(points, order),
        flat(points, order),
        flat(points, order, True),
        flat(points, with_face, True),
    ):
        assert_same(read(array), points)


def test_joints_wins_over_the_body_or_is_refused():
    points, swapped = person(), ["right_hand", "left_hand", "pose"]
    for rows in (flat(points, HANDS_FIRST), flat(points, HANDS_FIRST, True)):
        np.testing.assert_allclose(read(rows, joints=swapped)["right_hand_wrist"][:, :3], points["left_hand_wrist"])
        with pytest.raises(ValueError, match=r"values, and `data\.joints` names 42 points"):
            read(rows, joints=swapped[:2])
    with pytest.raises(ValueError, match=r"75 joints, and `data\.joints` names 21"):
        read(stacked(points), joints=["left_hand"])


def test_a_clip_that_cannot_tell_its_sides_takes_the_order_of_the_others():
    together = person()
    together |= {name.replace("left", "right"): together[name] for name in [*HANDS[:21], "left_wrist"]}
    with pytest.raises(ValueError, match="fit more than one order"):
        read(flat(together, HANDS_FIRST))
    source = open_source(folder([flat(p, HANDS_FIRST) for p in (person(1), person(2), together)]))
    assert_same(named(source.raw(1)), together)
    assert_same(read(flat(together, HANDS_FIRST), **source.edge().settings["hints"]), together)


def test_rows_that_are_no_known_body_are_asked_about():
    two_people = np.zeros((6, 2, 25, 3))
    two_people[:, 0] = np.random.default_rng(0).uniform([-1, -1, 2], [1, 1, 4], (6, 25, 3))
    every_x_first = stacked(person(), HANDS_FIRST[:2]).swapaxes(1, 2)
    for array in (two_people, every_x_first):
        with pytest.raises(ValueError, match=f"what are the {array[0].size} values"):
            read(array.reshape(len(array), -1))
    assert list(read(two_people.reshape(6, -1), joints=["ntu25", 25]))[:25] == NTU25


def test_17_joints_that_start_between_the_hips_are_not_cocos():
    points = np.random.default_rng(0).uniform(-1, 1, (6, 17, 3))
    points[:, [0, 1, 2, 4], :2] = [[0.1, 0.1], [0, 0.1], [0, 0.5], [0.2, 0.1]]
    np.testing.assert_allclose(stacked(read(points), H36M17), points, atol=1e-6)


def test_a_file_an_array_and_a_stream_agree_on_the_order():
    source = open_source(folder([flat(person(seed), HANDS_FIRST) for seed in range(2)]))
    preparer, points = Preparer(source.edge().settings), person(0)
    for raw in (preparer.read("clips/a/clip0.npy")[0][1], stacked(points, HANDS_FIRST), stacked(points)):
        np.testing.assert_allclose(preparer.prepare(raw)[0], inputs(source, [0])[0], atol=1e-4)
    stream = stream_of(source)
    for frame in stacked(points, HANDS_FIRST):
        stream.push(frame)
    np.testing.assert_allclose(stream.latest[0][0], points["nose"][-1, :2])
    with pytest.raises(ValueError, match="not in the training data's order"):
        list(map(stream_of(source).push, stacked(points)))


def test_depth_is_not_taken_for_the_confidence_that_the_training_data_had():
    clip = stacked(person())
    preparer = Preparer(open_source(folder([np.abs(clip), np.abs(clip)[1:]])).edge().settings)
    np.save("deep.npy", clip)
    assert preparer.prepare(preparer.read("deep.npy")[0][1])[0][-1].all()
    with pytest.raises(ValueError, match="name it with `channels`"):
        preparer.prepare(clip)


def test_openhands_confidences_count_in_a_dict_as_in_a_file():
    preparer = Preparer(open_source(folder([stacked(person(seed)) for seed in range(2)])).edge().settings)
    clip = openhands(np.random.default_rng(0).uniform(0.1, 0.9, (4, 27, 2)))
    clip["confidences"][:, 0] = 0
    assert preparer.prepare(clip)[0][-1, 0, :2, 0].tolist() == [0, 1]


@pytest.mark.parametrize(("origin", "layout"), [("{}_hand_wrist", "hands20"), ("nose", "sign27")])
def test_the_origin_of_relative_coordinates_is_seen_in_a_file_an_array_and_a_stream(origin, layout):
    order = USUAL[layout == "hands20" :]

    def relative(points):
        moved = {name: points[name] - points[origin.format(name.partition("_")[0])] for name in expanded(order)}
        for name in RIGHT_HAND:
            moved[name][-1] = 0  # a hand that is lost
        return stacked(moved, order)

    clips = [relative(person(seed)) for seed in range(2)]
    source = open_source(folder(clips), layout=layout, frames=14)
    expected, lost = inputs(source, [0])[0].numpy(), np.array(["right_hand" in j for j in source.layout.joints])
    assert expected[-1, :-1].all() and (expected[-1, -1, :, 0] == ~lost).all()
    preparer, stream = Preparer(source.edge().settings), stream_of(source)
    for raw in (preparer.read("clips/a/clip0.npy")[0][1], clips[0]):
        np.testing.assert_allclose(preparer.prepare(raw)[0], expected, atol=1e-4)
    for number, frame in enumerate(clips[0]):
        stream.push(frame)
        assert (stream.latest[1] == expected[-1, number, :, 0]).all()


def test_a_joint_that_is_never_given_stays_missing_in_a_frames_own_coordinates():
    clips = [stacked(person(seed), HANDS)[..., :2] for seed in range(3)]
    for clip in clips:
        clip[:, 0] = 0
    assert not inputs(open_source(pack(clips=clips, joints=HANDS), layout="hands20"), [0])[0, -1, :, 0].any()


def test_one_hand_has_a_layout():
    path = folder([flat(person(seed), ["right_hand"]) for seed in range(2)])
    assert "could be one hand, [right_hand] or [left_hand]" in refusal(alone(data={"use": "keypoints", "path": path}))
    assert "fits: left_hand21" in refusal(alone(data={"use": "keypoints", "path": path, "joints": ["left_hand"]}))
    assert inputs(open_source(path, layout="right_hand21"), [0])[0, -1].sum() == 32 * 21


def write_table(header, rows, separator=","):
    lines = [separator.join(map(str, row)) for row in ([header, *rows] if header else rows)]
    Path("clip.csv").write_text("\r\n".join(lines).replace(".", "," if separator == ";" else "."), "utf-8-sig")
    return formats.read_clips("clip.csv", {})[0][1]


def test_a_clip_as_a_table_is_read_however_its_columns_are_named():
    points = person(frames=3)
    rows, by_axis = flat(points).tolist(), stacked(points, HANDS_FIRST).swapaxes(1, 2).reshape(3, -1).tolist()
    short = {"pose": "pose", "left_hand": "lh", "right_hand": "rh"}
    numbered = [(part, n, name) for part in HANDS_FIRST for n, name in enumerate(expanded([part]))]
    tables = [
        (None, rows),
        (None, rows, " "),
        (["Take 2, left camera"], rows, ";"),
        (None, [[n, *row] for n, row in enumerate(rows)], ";"),
        (["", *range(225)], [[n, *row] for n, row in enumerate(rows)]),
        (["Frame", *(f"f{n}" for n in range(225))], [[n, *row] for n, row in enumerate(rows)][::-1]),
        ([f"{name.upper()}.{axis}" for name in expanded(USUAL) for axis in "xyz"], rows, "\t"),
        ([f"{axis}_{part}_{n}" for axis in "xyz" for part, n, _ in numbered], by_axis),
        ([f"{short[part]}_{axis}{n + 1}" for axis in "xyz" for part, n, _ in numbered], by_axis),
        (
            ["frame", "type", "landmark_index", "x", "y", "z"],
            [[frame, part, n, *points[name][frame]] for frame in range(3) for part, n, name in numbered],
        ),
    ]
    for table in tables:
        assert_same(named(write_table(*table)), points)


@pytest.mark.parametrize(
    ("column", "cells", "cause"),
    [
        ("label", "aab", "differ in `label`, so it holds several clips"),
        ("frame", "001", "have the same frame"),
        ("v0", ["1", "high", "1"], "column v0 has 'high'"),
        ("note", ["a", "b,c", "d"], "row 3 has 128 values, and its first 127"),
    ],
)
def test_a_faulty_table_says_why(column, cells, cause):
    header, rows = [f"{axis}{n}" for n in range(42) for axis in "xyz"], flat(person(frames=3), HANDS)
    with pytest.raises(ValueError, match=cause):
        write_table([column, *header], [[cell, *row] for cell, row in zip(cells, rows, strict=True)])


def test_real_rows_with_every_x_first_are_refused_and_a_mask_marks_missing_points():
    packed = np.load(shared("data/include50/clips.npz"))
    hints = {"source": packed["joints"].tolist()}
    refused = 0
    for clip in np.split(packed["keypoints"][..., :2], np.cumsum(packed["lengths"]))[:400:10]:
        assert interpret(clip.reshape(len(clip), -1), hints)["joints"] == hints["source"]
        try:
            interpret(clip.swapaxes(1, 2).reshape(len(clip), -1), hints)
        except ValueError as error:
            refused += "every x before any y" in str(error)
    assert refused >= 36  # of 40: a clip that shows too little of the hands cannot be judged
    masked = np.ma.masked_array(clip)
    masked[:, 0] = np.ma.masked
    assert np.isnan(np.asarray(interpret(masked, hints)["keypoints"])[:, 0]).all()
