"""The default estimator with MediaPipe's real networks, on a drawn signer and on real videos."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import kdkit
from kdkit_skeleton.edge.video import estimated, extract_clip
from kdkit_skeleton.edge.video.pictures import video_pictures
from support.bundles import run_py
from support.runs import shared
from support.signer import MIDDLE, SHOULDERS, signer
from support.videos import STROKES, hand_at, labelled_videos, mediapipe_tool, sign_video, write_video

TIMES = np.arange(27) / 15
DRAWN = {"draw": signer, "times": TIMES}
BODY, HANDS, RIGHT_HAND = slice(25), slice(33, 75), 54  # the legs are out of the picture
PIXELS = [480, 360]


@pytest.fixture(scope="module", autouse=True)
def named_model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KDKIT_MEDIAPIPE_MODEL", str(mediapipe_tool()))
        yield


def namespace():
    """The start of a command that runs without a network, or nothing if this machine does not allow that."""
    start = ["unshare", "--map-root-user", "--net"]
    return start if shutil.which("unshare") and subprocess.run([*start, "true"]).returncode == 0 else []


def offline(*arguments, **environment):
    """Runs kdkit where it can open no socket, and gives its output and its attempts to reach a network."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    traced = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=socket", "--inject=socket:error=EACCES"]
    command = [*namespace(), *traced, "--output=calls", sys.executable, "-m", "kdkit", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, [call for call in Path("calls").read_text("utf-8").splitlines() if "AF_INET" in call]


@pytest.fixture(scope="module")
def bundle(named_model, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("signer"))
        assert offline("data", "pack", labelled_videos("videos", 5, **DRAWN))[1] == []
        # As the keypoints in existing packs are recorded.
        np.savez("old.npz", **dict(np.load("clips.npz")) | {"estimator": "mediapipe holistic 0.10.21"})
        recipe = {
            "data": {"use": "keypoints", "path": "old.npz", "frames": 16, "augment": {"crop": 0.65, "mirror": 0}},
            "student": {"use": "signconv", "size": "s"},
            "train": {"epochs": 80, "lr": 0.01, "device": "cpu", "validate_every": 80},
            "deploy": {"use": "onnxruntime", "check_samples": 0},
        }
        kdkit.run(recipe, out="run")
    return folder / "run/deploy/onnxruntime"


def test_a_video_becomes_glosses_without_an_attempt_to_reach_a_network(bundle):
    order = list(STROKES)[::-1]
    write_video("talk.mp4", lambda t: hand_at(order[int(t // 2)], t % 2, 0.9), np.arange(90) / 15, draw=signer)
    lines, attempts = offline("stream", bundle, "talk.mp4")
    assert ([line.split()[2] for line in lines.splitlines()], attempts) == (order, [])


def test_every_route_gives_one_answer_and_no_warning_about_the_older_estimator(bundle, cli, recwarn):
    video = sign_video("a.mp4", "upright", 0.9, **DRAWN)
    expected = kdkit.Predictor(bundle).predict({"video": video})
    assert expected["label"] == "upright"
    assert json.loads(cli("predict", bundle, video, "--json").out)[0]["prediction"] == expected
    done = run_py(bundle, "predict", video, "--json")
    assert json.loads(done.stdout)[0]["prediction"] == expected
    assert "learned from" not in done.stderr + "".join(str(warning.message) for warning in recwarn)


def test_every_route_reads_the_model_that_is_named(bundle, cli, monkeypatch):
    video = sign_video("a.mp4", "upright")
    monkeypatch.setenv("KDKIT_MEDIAPIPE_MODEL", "absent.task")
    messages = [cli(*command, video).err for command in (["predict", bundle], ["stream", bundle], ["data", "pack"])]
    messages += [run_py(bundle, command, video).stderr for command in ("predict", "stream")]
    assert all("absent.task cannot be used: No such file" in message for message in messages), messages


def test_mediapipes_own_library_gives_the_same_points_and_does_try_the_network():
    """Its attempts also show that the other tests would notice one."""
    if not namespace():
        pytest.skip("needs the right to make a network namespace")
    away = np.arange(45) / 15  # the signer leaves, and is found again
    write_video("a.mp4", lambda t: None if 1.7 < t < 1.9 else hand_at("slanted", t % 1.9), away, draw=signer)
    library = str(mediapipe_tool("library"))
    attempts = offline("data", "pack", "a.mp4", "--estimator", "mediapipe-with-metrics", PYTHONPATH=library)[1]
    assert attempts
    theirs, ours = np.load("clips.npz")["keypoints"].astype(np.float32), extract_clip("a.mp4")["keypoints"]
    assert np.array_equal(np.isnan(ours[:, 0, 0]), np.isnan(theirs[:, 0, 0])) and np.isnan(ours[26:29]).all()
    assert (np.isnan(ours[:, HANDS, 0]) != np.isnan(theirs[:, HANDS, 0])).mean() < 0.03
    errors = np.abs(ours - theirs)
    for part in (BODY, HANDS):
        x, y, depth, confidence = np.nanmedian(errors[:, part], axis=(0, 1))
        assert max(x * PIXELS[0], y * PIXELS[1]) < 0.4 and depth < 0.01 and confidence < 0.002


@pytest.mark.parametrize("scale", [1, 3])
def test_the_hand_is_where_it_was_drawn(scale):
    wrists = [hand_at("sideways", seconds) for seconds in TIMES[5:15]]
    pictures = [(0, cv2.resize(signer(wrist), None, fx=scale, fy=scale)) for wrist in wrists]
    found = np.array([frame["keypoints"][RIGHT_HAND, :2] for frame, _ in estimated(pictures)]) * PIXELS
    errors = np.linalg.norm(found - MIDDLE - SHOULDERS * np.array(wrists), axis=1)
    assert np.isnan(errors).sum() <= 2 and np.nanmedian(errors) < 0.1 * SHOULDERS


def test_a_video_with_nobody_in_it():
    with pytest.raises(ValueError, match="nobody is seen"):
        extract_clip(write_video("dark.mp4", lambda _: None, np.arange(3) / 25))


@pytest.mark.parametrize("name", ["05741", "08429"])
def test_points_lie_on_those_that_mediapipe_0_10_put_in_a_pack(name):
    video, published = shared(f"samples/videos/{name}.mp4"), np.load(shared("data/wlasl100/clips.npz"))
    row = published["ids"].tolist().index(name)
    theirs = np.split(published["keypoints"], published["lengths"].cumsum())[row][:, :, :2]
    frames = [frame for frame, _ in estimated(list(video_pictures(str(video)))[::2])]  # the pack has every second one
    assert frames[0]["joints"] == published["joints"].tolist()
    ours = np.array([frame["keypoints"][:, :2] for frame in frames])
    assert (np.isnan(ours[:, HANDS]) != np.isnan(theirs[:, HANDS])).mean() < 0.05
    assert all(np.nanmedian(np.abs(ours - theirs)[:, part]) < 0.001 for part in (BODY, HANDS))


def test_a_video_gets_the_label_of_its_published_keypoints_wherever_that_is_confident():
    clips, videos = shared("data/wlasl100/clips.npz"), sorted(shared("samples/videos").glob("*.mp4"))[:4]
    recipe = {
        "data": {"use": "keypoints", "path": str(clips), "frames": 16},
        "student": {"use": "signconv", "size": "s"},
        "train": {"epochs": 60, "lr": 0.01, "device": "cpu", "validate_every": 60},
        "deploy": {"use": "onnxruntime", "check_samples": 0},
    }
    kdkit.run(recipe, out="run")
    predictor = kdkit.Predictor("run/deploy/onnxruntime")
    packed = {name.rpartition(":")[2]: clip for name, clip in predictor.read(clips)}
    expected = {video: predictor.predict(packed[video.stem]) for video in videos}
    confident = {video: said["label"] for video, said in expected.items() if said["confidence"] > 0.7}
    assert confident and confident == {video: predictor.predict({"video": video})["label"] for video in confident}
