"""Continuous signing on INCLUDE-50's clips, joined into synthetic sentences. It resumes.

python benchmarks/streaming.py CLIPS.npz [val]

With `val` it only prints word error rates on validation sentences, which is what the stream's constants were set by.
"""

import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from common import save, spread

import kdkit
from kdkit_skeleton.clips import Clips, read_packed
from kdkit_skeleton.continuous.joining import join_signs
from kdkit_skeleton.continuous.task import word_errors
from kdkit_skeleton.edge import Preparer
from kdkit_skeleton.edge.streaming.rest import Hands
from kdkit_skeleton.layouts import SIGN27, preparer_settings

WORK = Path("runs/streaming")
SEEDS = (0, 1, 2)
LEFT_OUT = 10  # classes
REST_AFTER = 0.6  # seconds for which a recording's last frame is held

type Event = dict[str, Any]


def saved(clips: Clips, name: str) -> Path:
    if not (path := WORK / f"{name}.npz").exists():
        with kdkit.replacing(path) as scratch, scratch.open("wb") as file:
            clips.save(file)
    return path


def train(clips: Clips, name: str, seed: int) -> tuple[dict[str, kdkit.Predictor], dict[str, Any]]:
    """The window classifier, which is also where the CTC student's encoder starts; and the CTC run's result."""
    signs = saved(clips, name)
    sentences = saved(join_signs({"path": str(signs)}, 10), f"{name}-sentences")
    windows = kdkit.run("signs_streaming", [f"data.path={signs}", f"seed={seed}"], WORK / f"{name}-windows-{seed}")
    start = f"student.checkpoint={windows['run']}/student.safetensors"
    ctc = kdkit.run("signs_ctc", [f"data.path={sentences}", f"seed={seed}", start], WORK / f"{name}-ctc-{seed}")
    runs = {"windows": windows, "ctc": ctc}
    return {way: kdkit.Predictor(Path(run["run"], "deploy/onnxruntime")) for way, run in runs.items()}, ctc


def streamed(predictor: kdkit.Predictor, about: dict[str, Any], frames: Iterable[np.ndarray]) -> list[Event]:
    stream = predictor.stream(**{key: value for key, value in about.items() if key != "keypoints"})
    return [event for frame in frames for event in stream.push(frame)] + stream.finish()


def recording(predictor: kdkit.Predictor, raw: dict[str, Any]) -> list[Event]:
    return streamed(predictor, raw, [*raw["keypoints"], *[raw["keypoints"][-1]] * round(REST_AFTER * raw["fps"])])


def signs_in(events: list[Event]) -> list[str]:
    return [event["label"] for event in events if event["index"] is not None]


def raised_frames(clips: Clips, row: int) -> np.ndarray:
    settings = preparer_settings(SIGN27, clips, 2) | {"rate": 1.0}  # as for a sentence, so that nothing is trimmed
    return Hands(settings).raised(Preparer(settings).normalise(clips.raw(row)))


def on_sentences(predictor: kdkit.Predictor, sentences: Clips, split: str) -> dict[str, float]:
    errors = words = frames = 0
    delays, seconds = [], 0.0
    for row in np.flatnonzero(sentences.splits == split).tolist():
        raw, meant = sentences.raw(row), sentences.classes[sentences.labels[row]].split()
        started = time.process_time()
        events = recording(predictor, raw)
        seconds += time.process_time() - started
        errors, words = errors + word_errors(signs_in(events), meant), words + len(meant)
        frames += len(raw["keypoints"]) + round(REST_AFTER * raw["fps"])
        if events:
            delays.append(events[-1]["reported"] - np.flatnonzero(raised_frames(sentences, row))[-1] / raw["fps"])
    return {"wer": 100 * errors / words, "longest_delay_s": max(delays), "ms_a_frame": 1000 * seconds / frames}


def resting(clips: Clips, minutes: float) -> Iterator[np.ndarray]:
    """The real rest before and after each test clip's sign, played forwards and backwards for three seconds."""
    left = round(60 * minutes * clips.rates[0])
    for row in np.tile(np.flatnonzero(clips.splits == "test"), 1000):
        raised, frames = np.flatnonzero(raised_frames(clips, row)), clips.raw(row)["keypoints"]
        for rest in (frames[: max(0, raised[0] - 2)], frames[raised[-1] + 3 :]) if len(raised) else ():
            count = min(left, 75) if len(rest) > 3 else 0
            yield from np.resize(np.concatenate([rest, rest[::-1]]), (count, *frames.shape[1:]))
            if not (left := left - count):
                return


def on_left_out_classes(clips: Clips) -> dict[str, Any]:
    """Trained without some classes, and shown every clip of those."""
    kept = len(clips.classes) - LEFT_OUT
    order = np.random.default_rng(0).permutation(len(clips.classes))
    numbers = np.argsort(order)[clips.labels]
    fewer = replace(
        clips, classes=[clips.classes[n] for n in order[:kept]], labels=np.where(numbers < kept, numbers, -1)
    )
    rows = np.flatnonzero(numbers >= kept).tolist()
    return {
        way: round(100 * np.mean([bool(signs_in(recording(predictor, clips.raw(row)))) for row in rows]), 1)
        for way, predictor in train(fewer, "fewer", 0)[0].items()
    } | {"clips": len(rows)}


def memory_growth(predictor: kdkit.Predictor, sentences: Clips, frames: int = 1_000_000) -> dict[str, float]:
    """Of the process's resident memory, from the first tenth of the frames to their end."""
    stream, sizes = predictor.stream(fps=25), []
    for number in range(frames):
        stream.push(sentences.keypoints[number % len(sentences.keypoints)])
        if number + 1 in (frames // 10, frames):
            sizes.append(psutil.Process().memory_info().rss / 1e6)
    return {"frames": frames, "megabytes": round(sizes[1] - sizes[0], 2)}


def main(path: str, split: str = "test") -> None:
    clips = read_packed(Path(path))
    sentences = join_signs({"path": path}, 10)
    found: dict[str, list[dict[str, float]]] = {"windows": [], "ctc": []}
    offline: dict[str, list[float]] = {"student": [], "baseline": []}
    for seed in SEEDS:
        predictors, result = train(clips, "all", seed)
        for model in offline:
            offline[model].append(100 * result[model][split]["wer"])
        for way, predictor in predictors.items():
            false_signs = len(signs_in(streamed(predictor, clips.raw(0), resting(clips, 10))))
            found[way].append(on_sentences(predictor, sentences, split) | {"false_signs_in_10_minutes": false_signs})
    figures: dict[str, Any] = {
        way: {name: spread([run[name] for run in runs]) for name in runs[0]} for way, runs in found.items()
    }
    figures["ctc_on_whole_sentences_wer"] = {model: spread(rates) for model, rates in offline.items()} | {
        f"teacher {name}": round(100 * teacher[split]["wer"], 2) for name, teacher in result["teachers"].items()
    }
    if split != "test":
        print(figures)
        return
    figures["left_out_clips_with_a_false_sign_percent"] = on_left_out_classes(clips)
    figures["memory_growth"] = memory_growth(predictors["ctc"], sentences)
    save("streaming", {"sentences": int((sentences.splits == split).sum()), **figures})


if __name__ == "__main__":
    main(*sys.argv[1:])
