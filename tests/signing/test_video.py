"""Videos in, through a user's own estimator. The videos are drawn."""

import json
import runpy
import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

import kdkit
from kdkit_skeleton.edge.video import extract_clip
from support.blobs import Blobs
from support.bundles import run_py
from support.runs import ROOT, alone, refusal
from support.videos import BLOBS, STROKES, hand_at, labelled_videos, picture, sign_video, write_video

UNEVEN = np.r_[np.arange(0, 0.6, 1 / 60), np.arange(0.61, 1.8, 1 / 20)]
PORTRAIT = {"shape": (128, 96)}
PHONES = {
    "plain": {},
    "portrait": PORTRAIT,
    "portrait, stored on its side": PORTRAIT | {"stored": np.rot90, "turned": True},
    "variable rate": {"times": UNEVEN},
    "wide pixels": {"stored": lambda image: image[:, ::2], "pixel": 2},
    "wide pixels, on its side": PORTRAIT | {"stored": lambda x: np.rot90(x)[:, ::2], "turned": True, "pixel": 2},
    "mirrored": {"stored": np.fliplr},
}


@pytest.mark.parametrize("kind", PHONES)
def test_the_hand_is_where_it_was_drawn_when_it_was_drawn(kind):
    clip = extract_clip(sign_video("a.mp4", "slanted", **PHONES[kind]), Blobs, mirror=kind == "mirrored")
    left, right, hand = (clip["keypoints"][:, [1, 2, 6]] * [clip["aspect"], 1]).transpose(1, 0, 2)
    found = (hand - (left + right) / 2) / (left - right)[:, :1]
    drawn = [hand_at("slanted", frame / clip["fps"]) for frame in range(len(found))]
    assert np.abs(found - drawn).max() < 0.12
    assert (len(found) - 1) / clip["fps"] == pytest.approx(1.76, abs=0.02)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """Where the example has run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("example"))
        order = ["upright", "sideways", "slanted"]
        write_video("talk.mp4", lambda t: hand_at(order[int(t // 2)], t % 2), np.arange(150) / 25)
        changes = [
            "teachers=null",
            "logits=null",
            "train.batch_size=9",
            "data.augment.mirror=0",
            "deploy.0.check_samples=0",
        ]
        arguments = [labelled_videos("videos"), "talk.mp4", "--estimator", BLOBS, *(f"--set={c}" for c in changes)]
        patch.setattr(sys, "argv", ["example", *arguments])
        runpy.run_path(str(ROOT / "examples/videos_to_glosses.py"), run_name="__main__")
    return folder


@pytest.fixture
def bundle(example):
    return example / "runs/recogniser/deploy/onnxruntime"


def test_the_example_ends_with_a_recogniser(example, bundle, cli):
    done = cli("stream", bundle, example / "talk.mp4", "--estimator", BLOBS, "--video", "seen.mp4")
    assert [line.split()[2] for line in done.out.splitlines()] == ["upright", "sideways", "slanted"]
    assert "150 frames" in done.err and "warning" not in done.err
    assert cv2.VideoCapture("seen.mp4").read()[1].shape == (96, 128, 3)
    assert np.load(example / "runs/recogniser-clips.npz")["estimator"] == "blobs 1.0"
    assert kdkit.Predictor(bundle).manifest["data"]["settings"]["source"]["estimator"] == "blobs 1.0"


def test_a_video_and_its_packed_keypoints_give_one_answer_by_every_route(example, bundle, cli):
    video, predictor = example / "videos/slanted/signer3.mp4", kdkit.Predictor(bundle)
    expected = predictor.predict(
        dict(predictor.read(example / "runs/recogniser-clips.npz"))[
            f"{example}/runs/recogniser-clips.npz:slanted/signer3.mp4"
        ]
    )
    assert expected["label"] == "slanted"
    assert predictor.predict({"video": video, "estimator": Blobs}) == expected
    arguments = [str(video), "--estimator", BLOBS, "--json"]
    assert json.loads(cli("predict", bundle, *arguments).out)[0]["prediction"] == expected
    assert json.loads(run_py(bundle, "predict", *arguments).stdout)[0]["prediction"] == expected
    selfie = sign_video("selfie.MOV", "slanted", 0.75 + 3 / 16, stored=np.fliplr)
    mirrored = json.loads(cli("predict", bundle, selfie, "--mirror", *arguments[1:]).out)[0]["prediction"]
    assert mirrored["confidence"] == pytest.approx(expected["confidence"], abs=0.02)


def test_another_estimator_is_reported_and_another_version_is_not(example, bundle, cli, recwarn):
    done = run_py(bundle, "predict", sign_video("a.mp4", "upright"), "--estimator", BLOBS.replace(":B", ":OtherB"))
    assert done.stderr.startswith("warning: These keypoints are from 'spots', and the model learned from 'blobs 1.0'")
    kdkit.Predictor(bundle).predict(extract_clip("a.mp4", Blobs) | {"estimator": "Blobs 2.10.1"})
    assert not [warning for warning in recwarn if "keypoints are from" in str(warning.message)]
    np.savez("other.npz", **dict(np.load(example / "runs/recogniser-clips.npz")) | {"estimator": "spots"})
    assert "are from 'spots'" in cli("eval", bundle.parents[1], "data.path=other.npz").err


def bad_videos(folder):
    write_video(Path(folder, "nobody.mp4"), lambda _: None)
    Path(folder, "empty.mp4").touch()
    Path(folder, "text.avi").write_text("not a video", encoding="utf-8")
    cut = {f"cut.{kind}": "cut short" for kind in ("mkv", "mp4", "avi")}
    for name in cut:
        whole = Path(sign_video(name.replace("cut", "whole"), "upright")).read_bytes()
        Path(folder, name).write_bytes(whole[: 3 * len(whole) // 4])
    return {"nobody.mp4": "nobody is seen", "empty.mp4": "damaged", "text.avi": "damaged", **cut}


@pytest.mark.parametrize("kind", ["mkv", "mp4", "avi"])
def test_a_whole_video_is_not_taken_for_a_cut_one(kind):
    """Frames before time 0 are what trimming without re-encoding leaves in an MP4: counted, but never shown."""
    times = np.arange(-30 if kind == "mp4" else 0, 15) / 25
    assert len(extract_clip(sign_video(f"a.{kind}", "upright", times=times), Blobs)["keypoints"]) == 15


def test_a_stray_keypoint_file_does_not_hide_the_videos(cli):
    np.save(Path(labelled_videos("videos", 1), "talk.npy"), np.ones((5, 27, 2)) * 100)
    assert "3 videos, and keypoints that are not theirs: talk.npy" in cli("data", "pack", "videos").err


def test_an_unreadable_video_or_one_with_nobody_in_it_is_named(bundle, cli):
    for name, cause in bad_videos("bad").items():
        for command in ("predict", "stream"):
            done = cli(command, bundle, f"bad/{name}", "--estimator", BLOBS)
            assert (done.code, name in done.err, cause in done.err) == (2, True, True), done.err
    assert "No such file" in cli("stream", bundle, "absent.mp4", "--estimator", BLOBS).err
    assert "file.py:Class" in cli("predict", bundle, "whole.mkv", "--estimator", "absent.py:Blobs").err


@pytest.mark.parametrize(
    ("module", "chosen", "advice"),
    [
        ("ai_edge_litert.interpreter", [], "pip install ai-edge-litert"),
        ("mediapipe", ["--estimator", "mediapipe-with-metrics"], "pip install 'mediapipe>="),
    ],
)
def test_without_its_library_the_message_says_how_to_get_it(bundle, cli, monkeypatch, module, chosen, advice):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setenv("KDKIT_MEDIAPIPE_MODEL", "absent.task")
    for command in (["predict", bundle], ["stream", bundle], ["data", "pack"]):
        assert advice in cli(*command, sign_video("a.mp4", "upright"), *chosen).err


def test_packing_is_parallel_names_every_bad_video_and_resumes(cli, monkeypatch):
    monkeypatch.setenv("BLOBS_LOG", str(log := Path("log").absolute()))
    causes = bad_videos(Path(labelled_videos("videos", 2), "upright"))
    stopped = cli("data", "pack", "videos", "--estimator", BLOBS, "--jobs", 2)
    assert stopped.code == 2 and all(f"upright/{name}" in stopped.err for name in causes)
    assert len(set(log.read_text("utf-8").split())) == 2

    for name in causes:
        Path("videos/upright", name).unlink()
    log.write_text("", "utf-8")
    sign_video("videos/upright/new.mp4", "upright", 1.2)
    assert cli("data", "pack", "videos", "--estimator", BLOBS).code == 0
    assert len(log.read_text("utf-8").split()) == 1
    packed = np.load("clips.npz")
    assert (sorted(packed["classes"]), len(packed["ids"])) == (sorted(STROKES), 7)
    assert np.allclose(packed["fps"], 25) and np.allclose(packed["aspect"], 4 / 3)


def test_videos_in_a_zip_with_a_table(cli):
    for sign in STROKES:
        sign_video(f"videos/{sign[::-1]}.MP4", sign)
    rows = "".join(f"{sign[::-1]}.mp4;{sign}\n" for sign in STROKES)
    Path("videos/labels.csv").write_text("Video;Gloss\n" + rows, encoding="utf-8")
    assert cli("data", "pack", shutil.make_archive("all", "zip", "videos"), "--estimator", BLOBS).code == 0
    packed = np.load("clips.npz")
    assert packed["classes"][packed["labels"]].tolist() == [name[-5::-1] for name in packed["ids"]] != []
    assert "kdkit data pack" in refusal(alone(data={"use": "keypoints", "path": "videos"}))


def test_an_estimator_that_dies_stops_the_packing_with_the_cause(cli):
    sign_video("videos/a.mp4", "upright")
    done = cli("data", "pack", "videos", "--estimator", BLOBS.replace(":Blobs", ":Dying"))
    assert (done.code, "a process died while videos/a.mp4" in done.err, Path("clips.npz").exists()) == (2, True, False)


def test_a_camera_that_outruns_the_estimator_loses_frames_but_not_the_sign(bundle, monkeypatch):
    class Camera:
        def __init__(self, number):
            self.started = time.monotonic()

        def read(self):
            time.sleep(0.005)
            if (seconds := time.monotonic() - self.started) > 2.2:
                raise KeyboardInterrupt
            return True, picture(hand_at("upright", seconds), (96, 128))[:, :, ::-1].copy()

        isOpened = release = lambda self: True

    class Slow(Blobs):
        def __call__(self, image):
            time.sleep(0.03)
            return super().__call__(image)

    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    predictor, events = kdkit.Predictor(bundle), []
    totals = predictor.preparer.follow(predictor, "0", events.append, estimator=Slow)
    assert [event["label"] for event in events] == ["upright"]
    assert totals["dropped"] > totals["frames"] / 2
