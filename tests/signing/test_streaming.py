"""Frames in, glosses out. The signer is synthetic."""

import gc
import json
import re
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest

import kdkit
from kdkit_skeleton.edge.streaming.relay import Relay
from kdkit_skeleton.edge.streaming.subtitles import Subtitles
from support.bundles import STAND_INS, run_py, tool_folder
from support.runs import toy
from support.signing import held, performed, recording

ORDER = [2, 0, 3, 1]
GLOSSES = [f"sign{number:02}" for number in ORDER]


def streamed(bundle, frames, times=None, **options):
    stream = kdkit.Predictor(bundle).stream(**options)
    times = np.arange(len(frames)) / 30 if times is None else times
    return [event for frame, seconds in zip(frames, times, strict=True) for event in stream.push(frame, seconds)]


def labels(events):
    return [event["label"] for event in events]


def test_each_sign_is_given_once_within_its_own_time_and_soon_after_it(bundle):
    frames, spans = recording(ORDER)
    events = streamed(bundle, frames)
    assert labels(events) == GLOSSES
    for event, (start, end) in zip(events, spans, strict=True):
        assert start <= event["start"] < event["end"] <= end
        assert event["end"] <= event["reported"] <= end + 0.5


def test_signs_with_no_rest_between_them_are_told_apart(bundle):
    clips = [performed(sign) for sign in ORDER]
    strokes = [clip[len(clip) // 8 : -len(clip) // 8] for clip in clips]
    assert labels(streamed(bundle, np.concatenate([*strokes, held(clips[0][-1], 0.5)]))) == GLOSSES


@pytest.mark.parametrize("pace", ["half", "double", "uneven"])
def test_the_frame_rate_does_not_matter(bundle, pace):
    frames, _ = recording(ORDER)
    count = len(frames)
    places = {
        "half": np.arange(0, count, 2),
        "double": np.arange(0, count - 0.5, 0.5),
        "uneven": np.flatnonzero(np.random.default_rng(0).random(count) < 0.7),
    }[pace]
    events = streamed(bundle, frames[places.astype(int)], 1000 + places / 30)
    assert labels(events) == GLOSSES
    assert [e["start"] - 1000 for e in events] == pytest.approx([e["start"] for e in streamed(bundle, frames)], abs=0.3)


def test_idle_hands_give_nothing_whether_lowered_raised_or_gone(bundle):
    clip = performed(0)
    raised = clip[np.isfinite(clip[:, 7:, 0]).any(1)][8]
    for frames in (held(clip[0], 20, jitter=5), held(raised, 20), [None] * 100, np.full((100, 27, 2), np.nan)):
        assert streamed(bundle, frames, threshold=0) == []


def test_a_held_sign_is_given_once_and_before_the_hands_fall(bundle):
    clip = performed(2)
    last = int(0.75 * len(clip))
    frames = np.concatenate([held(clip[0], 0.5), clip[:last], held(clip[last], 10), clip[last:], held(clip[-1], 1)])
    (event,) = streamed(bundle, frames)
    assert event["label"] == "sign02"
    assert event["reported"] <= 0.5 + last / 30 + 0.5


def test_a_sign_that_is_made_again_after_a_rest_is_given_again(bundle):
    assert labels(streamed(bundle, recording([1, 1])[0])) == ["sign01", "sign01"]


def test_hands_that_rest_on_a_desk_rest_too(bundle):
    frames, _ = recording([1, 1, 1], pause=2)
    shoulders = frames[0, 1:3]
    frames[..., 1] = frames[..., 1].clip(max=shoulders[:, 1].mean() + np.linalg.norm(shoulders[0] - shoulders[1]))
    assert labels(streamed(bundle, frames)) == ["sign01"] * 3


def test_a_sign_at_three_times_the_speed_is_not_lost(bundle):
    frames, _ = recording([3], pause=2)
    assert labels(streamed(bundle, frames, np.arange(len(frames)) / 90)) == ["sign03"]


def test_milliseconds_are_not_taken_for_seconds(bundle):
    with pytest.raises(ValueError, match="not milliseconds"):
        streamed(bundle, performed(0)[:20], np.arange(20) * 33)


def test_below_the_threshold_a_gesture_is_unknown(bundle):
    assert 0.25 < kdkit.Predictor(bundle).manifest["task"]["settings"]["threshold"] < 0.9
    events = streamed(bundle, recording([0, 1])[0], threshold=1)
    assert [(event["label"], event["index"]) for event in events] == [("unknown", None)] * 2


def test_the_threshold_lies_between_right_answers_and_what_is_left_without_them():
    logits = np.log([[0.9, 0.06, 0.04], [0.1, 0.8, 0.1], [0.5, 0.3, 0.2]])
    # Right at 0.9 and 0.8; wrong at 0.5; 0.6 and 0.5 with the right class struck out.
    assert 0.6 <= kdkit.rejection_threshold([(logits, np.array([True, True, False]))]) <= 0.61


def test_finishing_gives_the_sign_in_progress_and_a_gap_ends_one(bundle):
    clip, stream = performed(3), kdkit.Predictor(bundle).stream(fps=30)
    for ending in (stream.finish, lambda: stream.push(None, 3600)):
        assert [event for frame in clip[: int(0.8 * len(clip))] for event in stream.push(frame)] == []
        assert labels(ending()) == ["sign03"]


def test_nothing_is_kept_of_old_frames(bundle):
    frames, stream, counts = recording(ORDER)[0], kdkit.Predictor(bundle).stream(fps=30), []
    for _ in range(7):
        assert len([event for frame in frames for event in stream.push(frame)]) == 4
        gc.collect()
        counts.append(sys.getallocatedblocks())
    assert counts[-1] - counts[2] < len(frames)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ('{"keypoints": null, "time": 2}\n{"keypoints": null, "time": 1}', "frame 2: times must rise"),
        ("null", "needs its `time`"),
        ('{"keypoints": [[1, 2]], "time": 0}', "1 joints, not 27"),
        ('{"keypoints": null, "time": "noon"}', "number of seconds"),
        ('{"time": 0}', "needs `keypoints`"),
        ("\n[[1,", "line 2 is not one frame"),
        ("[" * 2**20, "longer than 1 MiB"),
        ('{"keypoints": null, "time": 0}', "nobody is seen in any of its 1 frames"),
    ],
    ids=range(8),
)
def test_a_bad_line_is_named(bundle, cli, monkeypatch, lines, words):
    Path("lines").write_text(lines, encoding="utf-8")
    with open("lines", encoding="utf-8") as file:
        monkeypatch.setattr(sys, "stdin", file)
        done = cli("stream", bundle, "-")
    assert (done.code, "standard input" in done.err, words in done.err) == (2, True, True)


def test_a_keypoint_file_gives_glosses_subtitles_and_a_video(bundle, cli):
    frames, spans = recording(ORDER)
    np.savez("talk.npz", keypoints=frames[::2], fps=15)
    done = cli("stream", bundle, "talk.npz", "--subtitles", "talk.srt", "--video", "talk.mp4")

    assert [line.split()[2] for line in done.out.splitlines()] == GLOSSES
    assert f"{len(frames[::2])} frames" in done.err and "0 dropped" in done.err
    cues = re.findall(r"(\d)\n00:00:(\d\d,\d{3}) --> 00:00:\d\d,\d{3}\n(\w+)\n\n", Path("talk.srt").read_text("utf-8"))
    assert [(int(number), gloss) for number, _, gloss in cues] == list(enumerate(GLOSSES, 1))
    assert spans[3][0] <= float(cues[3][1].replace(",", ".")) <= spans[3][1]
    with av.open("talk.mp4") as video:
        pictures = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
    assert len(pictures) == pytest.approx(len(frames), abs=2)
    assert pictures[0][:45].max() < 60 < pictures[-1][:45].max()  # the glosses
    assert pictures[0][45:].max() > 100  # the skeleton

    again = cli("stream", bundle, "talk.npz", "--subtitles", "talk.srt")
    assert (again.code, "must be a new" in again.err) == (2, True)


def test_a_label_stays_text_in_subtitles():
    subtitles = Subtitles("a.vtt")
    subtitles.add({"label": "<b>&\n\n-->", "start": 3661.5, "end": 3662})
    subtitles.close()
    assert Path("a.vtt").read_text("utf-8") == "WEBVTT\n\n1\n01:01:01.500 --> 01:01:02.000\n&lt;b&gt;&amp; --&gt;\n\n"


def test_the_bundle_alone_answers_a_pipe_as_it_goes_and_stops_on_ctrl_c(bundle):
    command = [sys.executable, bundle / "run.py", "stream", "-", "--fps", "30", "--json"]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits ignoring it
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as process:
        process.stdin.writelines(json.dumps(frame.tolist()) + "\n" for frame in recording([3])[0])
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["label"] == "sign03"
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0


@pytest.mark.skipif(not tool_folder("nano").exists(), reason="needs Python 3.6: run .ci/edge-test-tools")
def test_the_nanos_python_finds_the_same_windows(sign_run):
    """It has no runtime to run the network with, so a stand-in gives one answer for all."""
    frames, spans = recording(ORDER)
    np.save("talk.npy", frames)
    nano = {"PYTHONPATH": STAND_INS, "STAND_IN_TENSORRT": "8.2", "STAND_IN_RECORDED": "any"}
    arguments = ["stream", "talk.npy", "--fps", "30", "--json", "--subtitles", "a.srt"]
    done = run_py(sign_run / "deploy/tensorrt", *arguments, python=tool_folder("nano") / "bin/python", **nano)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, len(events)) == (0, 4), done.stderr
    assert all(start <= event["start"] < end for event, (start, end) in zip(events, spans, strict=True))


def test_a_live_source_loses_its_oldest_frames_and_a_file_none():
    finished, made = threading.Event(), []

    def source():
        for number in range(100):
            made.append(number)
            yield number
        finished.set()

    live = Relay(source(), 4, live=True)
    first = next(frames := iter(live))
    assert finished.wait(10)
    received = [first, *frames]
    assert received[-4:] == [96, 97, 98, 99] and len(received) <= 5 and live.dropped == 100 - len(received)

    made.clear()
    first = next(frames := iter(Relay(source(), 4, live=False)))
    time.sleep(0.05)
    assert len(made) <= 6
    assert [first, *frames] == list(range(100))


def test_a_bundle_for_other_data_cannot_stream(cli):
    run = kdkit.run(toy(deploy={"use": "onnxruntime", "check_samples": 0}))["run"]
    done = cli("stream", Path(run, "deploy/onnxruntime"), "0")
    assert (done.code, "cannot stream" in done.err) == (2, True)
