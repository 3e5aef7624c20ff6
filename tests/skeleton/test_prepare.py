"""From a raw clip to the model's input."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdkit_skeleton.edge import Preparer
from kdkit_skeleton.layouts import SIGN27
from support.clips import inputs, open_source, pack, random_clip
from support.runs import shared

LAYOUTS = {
    "sign27": "sign27",
    "hands20": "hands20",
    "own": {"joints": ["left_elbow", "nose", "right_hand_wrist"], "edges": [["nose", "left_elbow"]]},
}


@pytest.fixture(scope="module")
def preparers(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("clips"))
        sources = {name: open_source(pack(f"{name}.npz"), layout=layout, frames=5) for name, layout in LAYOUTS.items()}
        sources["fractions"] = open_source(pack("small.npz", [random_clip(seed) / 512 for seed in range(9)]), frames=5)
        return {name: Preparer(source.edge().settings) for name, source in sources.items()}


def prepared(preparer, raw):
    """[frames, joints, channels]."""
    return preparer.prepare(raw)[0][..., 0].transpose(1, 2, 0)


def still_clip(frames):
    """Shoulders 100 pixels apart, about (300, 200); every other joint at (350, 100)."""
    clip = np.full((frames, 27, 2), [350.0, 100.0])
    clip[:, 1], clip[:, 2] = (350, 200), (250, 200)
    return clip


def test_the_origin_is_between_the_shoulders_and_the_unit_is_their_distance(preparers):
    assert prepared(preparers["sign27"], still_clip(3))[0, :3].tolist() == [[0.5, -1, 1], [0.5, 0, 1], [-0.5, 0, 1]]


@given(st.sampled_from(list(LAYOUTS)), st.integers(0, 999), st.integers(1, 40), st.floats(0.1, 20), st.floats(0, 900))
def test_resolution_and_position_do_not_matter(preparers, layout, seed, frames, zoom, shift):
    clip = random_clip(seed, frames).astype(float)
    moved = clip * zoom + [shift, -shift / 2]
    np.testing.assert_allclose(prepared(preparers[layout], moved), prepared(preparers[layout], clip), atol=1e-4)


def test_fractions_of_a_wide_frame_equal_pixels_and_need_their_aspect(preparers):
    preparer, pixels = preparers["sign27"], random_clip(0)
    fractions = pixels / [1280, 720]
    wide = prepared(preparer, {"keypoints": fractions, "aspect": 1280 / 720})
    np.testing.assert_allclose(wide, prepared(preparer, pixels), atol=1e-4)
    with pytest.raises(ValueError, match="needs its `aspect`"):
        preparer.prepare(fractions)
    # A model that never knew its own data's aspect cannot ask for one.
    np.testing.assert_allclose(prepared(preparers["fractions"], pixels / 512), wide, atol=1e-4)


def test_every_way_of_marking_a_missing_point_gives_the_same(preparers):
    clip = random_clip(1)
    missing = np.isnan(clip[..., :1])
    unsure = np.concatenate([np.where(missing, 123.0, clip), ~missing * 0.8], axis=2)
    expected = prepared(preparers["sign27"], clip)
    for raw in (np.nan_to_num(clip), {"keypoints": unsure, "channels": ["x", "y", "Visibility"]}):
        np.testing.assert_allclose(prepared(preparers["sign27"], raw), expected, atol=1e-6)


def test_joints_and_channels_are_found_by_name_in_any_order_and_case(preparers):
    clip = random_clip(2)
    raw = {"keypoints": clip[:, ::-1, ::-1], "joints": [j.upper() for j in SIGN27.joints[::-1]], "channels": ["Y", "X"]}
    np.testing.assert_array_equal(prepared(preparers["sign27"], raw), prepared(preparers["sign27"], clip))


def test_a_missing_point_is_never_blended_with_the_origin(preparers):
    clip = still_clip(2)
    clip[1, 0] = np.nan
    clip[1, 3] = (450, 100)
    frames = prepared(preparers["sign27"], clip)
    assert frames[:, 0].tolist() == [[0.5, -1, 1]] * 3 + [[0, 0, 0]] * 2
    assert frames[:, 3, 0].tolist() == [0.5, 0.75, 1, 1.25, 1.5]


def test_frames_before_the_first_hand_and_after_the_last_are_trimmed(preparers):
    clip, resting = random_clip(3), still_clip(6)
    resting[:, 7:] = np.nan
    padded = np.concatenate([resting, clip, resting[:2]])
    np.testing.assert_array_equal(prepared(preparers["sign27"], padded), prepared(preparers["sign27"], clip))


def test_a_hand_that_changes_slot_is_put_back(preparers):
    clip = random_clip(4, frames=12)
    clip[:, 17] = clip[0, 0]
    clip[:, 7:17] = np.nan
    swapped = clip.copy()
    swapped[[3, 4, 9]] = clip[[3, 4, 9]][:, SIGN27.mirrored_order()]
    np.testing.assert_allclose(prepared(preparers["hands20"], swapped), prepared(preparers["hands20"], clip), atol=1e-6)


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (np.ones((4, 26, 2)), "26 joints, not 27"),
        (np.ones((4, 27, 5)), "5 channels, not 2"),
        (np.ones((0, 27, 2)), "frames, joints, channels"),
        (np.ones((27, 2)), "frames, joints, channels"),
        (np.full((4, 27, 2), np.nan), "none of the layout's joints is seen"),
        ({"keypoints": np.ones((4, 2, 2)), "joints": ["nose", "tail"]}, "lacks: left_shoulder"),
        ({"keypoints": random_clip(0), "aspect": -1}, "width over height"),
        ({"keypoints": random_clip(0) / 512, "aspect": "16:9"}, "width over height"),
        ({"keypoints": random_clip(0) / 512, "aspect": [16, 9]}, "width over height"),
        ({"keypoints": random_clip(0), "aspect": 1.5}, "look like pixels"),
        ({"keypoints": random_clip(0), "aspect_ratio": 1}, "did you mean `aspect`"),
        ({"keypoints": random_clip(0), "joints": list(range(27))}, "list of names"),
        ({"keypoints": random_clip(0), "resample_to": "12"}, "number of frames"),
        ([[[1, 2]], [[1, 2], [3]]], "numbers alone"),
        ({"points": random_clip(0)}, "`keypoints`"),
    ],
)
def test_a_bad_clip_is_refused_with_its_cause(preparers, raw, cause):
    with pytest.raises(ValueError, match=cause):
        preparers["sign27"].prepare(raw)


@pytest.mark.parametrize(
    ("name", "options"),
    [("wlasl100", {}), ("include50", {"frames": 64}), ("wlasl300-hands", {"layout": "hands20", "dimensions": 3})],
)
def test_training_and_the_device_prepare_real_clips_alike(name, options):
    source = open_source(shared(f"data/{name}/clips.npz"), **options)
    preparer, rows = Preparer(source.edge().settings), range(0, len(source.samples.ids), 13)
    on_device = np.stack([preparer.prepare(source.raw(row))[0] for row in rows])
    np.testing.assert_allclose(inputs(source, rows).numpy(), on_device, atol=1e-6)
    assert 0.1 < np.abs(on_device[:, :2]).mean() < 1
