"""The `mediapipe` extra, in its own environment, on real videos."""

import json
import subprocess

import numpy as np
import pytest

import kdkit
from support.bundles import tool_folder
from support.runs import shared
from support.videos import write_video

pytestmark = pytest.mark.skipif(
    not (tool_folder("mediapipe") / "installed").exists(), reason="needs MediaPipe: run .ci/edge-test-tools"
)


def with_mediapipe(*arguments):
    command = [tool_folder("mediapipe") / "bin/python", "-m", "kdkit", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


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
    expected = [predictor.predict(packed[video.stem]) for video in videos]

    done = with_mediapipe("predict", "run/deploy/onnxruntime", *videos, "--json")

    assert "learned from" not in done.stderr
    pairs = zip(expected, json.loads(done.stdout), strict=True)
    confident = [(one["label"], other["prediction"]["label"]) for one, other in pairs if one["confidence"] > 0.7]
    assert confident and all(one == other for one, other in confident)


def test_packed_keypoints_lie_on_the_published_ones():
    video, published = shared("samples/videos/05741.mp4"), np.load(shared("data/wlasl100/clips.npz"))
    assert with_mediapipe("data", "pack", video).returncode == 0
    row = published["ids"].tolist().index("05741")
    theirs = np.split(published["keypoints"], published["lengths"].cumsum())[row]
    packed = np.load("clips.npz")
    assert packed["joints"].tolist() == published["joints"].tolist()
    assert packed["fps"][0] == pytest.approx(2 * published["fps"][row], rel=0.01)  # theirs are every second frame
    assert np.nanmedian(np.abs(packed["keypoints"][::2, :, :2] - theirs[:, :, :2]), axis=(0, 2))[54:].max() < 0.01


def test_a_video_with_nobody_in_it():
    done = with_mediapipe("data", "pack", write_video("dark.mp4", lambda _: None, np.arange(3) / 25))
    assert (done.returncode, "dark.mp4: nobody is seen" in done.stderr) == (2, True)
