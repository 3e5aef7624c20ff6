"""Every feature through each interface, at a small size and at ten times that, beside a baseline. It prints the table.

python benchmarks/features.py

The data is synthetic, which changes no time. On a GPU, the models' rows are the ones that its aims refer to.
"""

import contextlib
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import psutil
import torch
from common import AUTSL_SHAPED, save, scratch_folder, seconds

import kdkit
from kdkit.pipeline import jobs
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.scoring import Exam
from kdkit.recipe.validation import load_recipe
from kdkit.store.entries import Store
from kdkit.training.fit import Trainer
from kdkit_skeleton import puppet

CLIPS, FRAMES, CLASSES = 1000, 3000, 50
ON_A_GPU = torch.cuda.is_available()
ALONE = {"student": {"use": "signconv", "size": "s"}, "train": {"epochs": 2}}


@dataclass(frozen=True)
class Timing:
    feature: str
    interface: str
    size: str
    seconds: float
    megabytes: int | None = None
    baseline: str = ""
    baseline_seconds: float | None = None


def process(*arguments: object, exit_code: int = 0) -> tuple[float, int]:
    """Wall time, with start-up, and peak resident megabytes."""
    started, peak = time.perf_counter(), 0
    child = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while child.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, child.memory_info().rss)
        time.sleep(0.01)
    if child.returncode != exit_code:
        raise SystemExit(f"{arguments} exited with {child.returncode}")
    return time.perf_counter() - started, round(peak / 1e6)


cli = partial(process, "-m", "kdkit")


def finished(action: Callable[[], object]) -> float:
    return seconds(lambda: (action(), ON_A_GPU and torch.cuda.synchronize()))  # type: ignore[func-returns-value]


def here(action: Callable[[], object]) -> tuple[float, int]:
    """Seconds in this process, and the most megabytes that it grew by meanwhile."""
    own, over = psutil.Process(), threading.Event()
    sizes = [own.memory_info().rss]

    def watch() -> None:
        while not over.wait(0.02):
            sizes.append(own.memory_info().rss)

    threading.Thread(target=watch).start()
    try:
        return finished(action), round((max(sizes) - sizes[0]) / 1e6)
    finally:
        over.set()


def commands(scale: int) -> Iterator[Timing]:
    """From files of keypoints to glosses, as a user goes."""
    count, size, run = CLIPS * scale, f"{CLIPS:,} clips", Path(f"run{scale}")
    signs = [puppet.invent_sign(number) for number in range(CLASSES)]
    clips = [puppet.perform(signs[n % CLASSES], puppet.invent_signer(n // CLASSES), (n,)) for n in range(count)]
    files = [Path(f"files{scale}/{n % CLASSES}/signer{n // CLASSES}.npy") for n in range(count)]
    for file, clip in zip(files, clips, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, clip)
    plain = seconds(lambda: np.savez("plain.npz", np.concatenate([np.load(file) for file in files])))
    packed = f"clips{scale}.npz"
    yield Timing("pack", "CLI", size, *cli("data", "pack", f"files{scale}", "--out", packed), "np.load, savez", plain)

    recipe = ALONE | {"data": {"use": "keypoints", "path": packed}}
    Path("recipe.yaml").write_text(load_recipe(recipe).to_yaml(), encoding="utf-8")
    yield Timing("check, with preparing", "CLI", size, *cli("check", "recipe.yaml"))
    yield Timing("run, 2 epochs", "CLI", size, *cli("run", "recipe.yaml", "--out", run))
    yield Timing("run, 2 epochs", "Python", size, *here(partial(kdkit.run, recipe, ["seed=1"])))

    plan, module = Plan(load_recipe(recipe), Store()), kdkit.load(run)
    held_out = plan.data.plain(np.concatenate([plan.data.rows["val"], plan.data.rows["test"]])).inputs
    with torch.no_grad():
        forward = "forward passes", seconds(lambda: [module(batch) for batch in held_out.split(32)])
    yield Timing("evaluate", "CLI", size, *cli("eval", run), *forward)
    yield Timing("evaluate", "Python", size, *here(partial(kdkit.evaluate, run)), *forward)
    export = (
        "torch.onnx.export",
        seconds(lambda: torch.onnx.export(module, (held_out[:1],), "plain.onnx", verbose=False)),
    )
    yield Timing("export and check", "CLI", size, *cli("deploy", run, "--to", "onnxruntime"), *export)
    yield Timing("export and check", "Python", size, *here(partial(kdkit.deploy, run, "onnxruntime")), *export)
    yield Timing("report", "CLI", size, *cli("report", run))
    yield Timing("report", "Python", size, *here(partial(kdkit.write_report, run)))

    predictor = kdkit.Predictor(bundle := run / "deploy/onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, ready = onnxruntime.InferenceSession("plain.onnx", options), held_out[:1].numpy()
    network = (
        "the runtime alone",
        seconds(lambda: [session.run(None, {session.get_inputs()[0].name: ready}) for _ in clips]),
    )
    yield Timing("predict", "CLI", size, *cli("predict", bundle, packed), *network)
    yield Timing("predict", "bundle", size, *process(bundle / "run.py", "predict", packed), *network)
    yield Timing("predict", "Python", size, *here(lambda: list(map(predictor.predict, clips))), *network)

    frames, size, stream = np.concatenate(clips)[: FRAMES * scale], f"{FRAMES:,} frames", predictor.stream(fps=30)
    np.savez("talk.npz", keypoints=frames, fps=30)
    sliding = "a window a frame", seconds(lambda: [predictor.predict(frames[n : n + 36]) for n in range(len(frames))])
    yield Timing("stream", "CLI", size, *cli("stream", bundle, "talk.npz"), *sliding)
    yield Timing("stream", "bundle", size, *process(bundle / "run.py", "stream", "talk.npz"), *sliding)
    yield Timing("stream", "Python", size, *here(lambda: list(map(stream.push, frames))), *sliding)


def limited(recipe: dict[str, Any], count: int, batch: int) -> Plan:
    """With `count` samples to train on, going round the data's own."""
    plan = Plan(load_recipe(recipe | {"train": {"batch_size": batch}}), Store())
    rows = np.resize(plan.data.rows["train"], count)
    for profile in plan.profiles.values():
        profile.data.rows["train"] = profile.data.supervised_rows = rows
    return plan


def one_epoch(trainer: Trainer) -> tuple[float, int]:
    trainer.objective.train()
    trainer.step(trainer.feed.lesson(np.arange(trainer.training.batch_size), 0), 0)  # warm-up
    return here(partial(trainer.train_epoch, 0))


def plain_seconds(plan: Plan, training: bool) -> float:
    """An eager float32 loop with PyTorch's defaults, on a batch that is already on the device."""
    size, module = plan.recipe.run.train.batch_size, plan.student().bare().to(plan.hardware.device).train(training)
    batch, optimizer = (
        plan.data.plain(plan.data.rows["train"][:size], plan.hardware.device),
        torch.optim.AdamW(module.parameters()),
    )

    def step(_: int = 0) -> None:
        with torch.set_grad_enabled(training):
            loss = torch.nn.functional.cross_entropy(module(batch.inputs), batch.target)
        if training:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    step()
    steps = 20 if ON_A_GPU else 1
    return finished(lambda: list(map(step, range(steps)))) / steps * len(plan.data.rows["train"]) / size


def models(scale: int) -> Iterator[Timing]:
    for name in ("stgcn", "ctrgcn", "tdgcn", "slgcn", "stagcn", "signconv"):
        batch = 64 if ON_A_GPU or name in ("stagcn", "signconv") else 16
        count = batch * (4 if batch == 64 else 1)
        plan, size = limited({"data": AUTSL_SHAPED, "student": name}, count * scale, batch), f"{count} clips"
        epoch = one_epoch(jobs.baseline_job(plan).make_trainer())
        yield Timing(f"{name}: train", "Python", size, *epoch, "float32 loop", plain_seconds(plan, True))
        exam = Exam(plan.student().to(plan.hardware.device).eval(), plan.task, plan.data, plan.hardware.device, "")
        scoring = here(partial(exam.score, "train"))
        yield Timing(f"{name}: score", "Python", size, *scoring, "float32 loop", plain_seconds(plan, False))


def methods(scale: int) -> Iterator[Timing]:
    """Teachers have random weights."""
    untrained, small = {"train": {"epochs": 1}}, {"use": "signconv", "size": "s"}
    resnet, branches = {"use": "resnet", "width": 16}, {"head": {"branches": 3}}
    recipes: dict[str, dict[str, Any]] = {
        "MAG-KD": {
            "data": AUTSL_SHAPED,
            "teachers": {name: {"use": "signconv", "seed": n} | untrained for n, name in enumerate("abc")},
            "student": "stagcn",
            "logits": "mag",
            "features": "static_average",
        },
        "CTC": {
            "data": {"use": "sentences", "path": "sentences.npz"},
            "teachers": {"a": {"use": "signconv"} | untrained},
            "student": small,
            "logits": "aver",
        },
        "MLCKD": {
            "data": {"use": "synthetic_shapes"},
            "task": {"use": "contrastive"},
            "teachers": {"a": resnet | branches | untrained | {"width": 32}},
            "student": resnet | branches,
            "features": "mlckd",
        },
        "OKDHP": {
            "data": {"use": "synthetic_poses", "size": [64, 64]},
            "teachers": {"b2": "hourglass_branch", "b3": "hourglass_branch"},
            "student": {"use": "hourglass", "stacks": 2, "width": 32, "depth": 3},
            "logits": "okdhp",
        },
    }
    if not Path("sentences.npz").exists():
        cli("data", "join", "clips1.npz", "--uses", 1)
    for name, recipe in recipes.items():
        plan, size = limited(recipe, 64 * scale, 32), "64 samples"
        weights = dict.fromkeys(frozen := plan.teachers_of_kind("frozen"))
        if frozen:
            live, chunks = jobs.distillation_feed(plan, weights, None), np.arange(64 * scale).reshape(-1, 32)
            one_pass = finished(lambda live=live, chunks=chunks: [live.lesson(chunk, 0) for chunk in chunks])  # type: ignore[misc]
            filling = here(partial(jobs.distillation_feed, plan, weights, 1))
            yield Timing(f"{name}: store a view", "Python", size, *filling, "the teachers' pass", one_pass)
        alone = one_epoch(jobs.baseline_job(plan).make_trainer())[0]
        taught = one_epoch(jobs.student_job(plan, weights, 1 if frozen else None).make_trainer())
        yield Timing(f"{name}: an epoch", "Python", size, *taught, "the student alone", alone)
        if frozen:
            with_live = one_epoch(jobs.student_job(plan, weights, None).make_trainer())
            yield Timing(f"{name}: an epoch, live", "Python", size, *with_live, "the student alone", alone)
    shutil.rmtree(Store().root / "outputs")


def start_up() -> Iterator[Timing]:
    python, torch_import = process("-c", "pass")[0], process("-c", "import torch")[0]
    yield Timing("`--help`", "CLI", "", *cli("--help"), "Python's start", python)
    yield Timing("`import kdkit`", "Python", "", *process("-c", "import kdkit"), "Python's start", python)
    misspelt = cli("run", "quickstart", "student.sise=m", exit_code=2)
    yield Timing("refuse a misspelt recipe", "CLI", "", *misspelt, "import torch", torch_import)
    yield Timing("run quickstart", "CLI", "", *cli("run", "quickstart"))


def table_row(small: Timing, large: Timing | None) -> str:
    def cost(timing: Timing) -> str:
        return f"{timing.seconds:.3g} s" + (
            f", {'+' * (timing.interface == 'Python' and bool(timing.size))}{timing.megabytes} MB"
            if timing.megabytes is not None
            else ""
        )

    last = large or small
    scaled = [cost(large), f"{large.seconds / small.seconds:.1f}"] if large else ["", ""]
    baseline = f"{last.baseline}: {last.baseline_seconds:.3g} s" if last.baseline else ""
    return "| " + " | ".join([small.feature, small.interface, small.size, cost(small), *scaled, baseline]) + " |"


def main() -> None:
    with scratch_folder() as folder, contextlib.chdir(folder):
        pairs: list[tuple[Timing, Timing | None]] = [(timing, None) for timing in start_up()]
        kdkit.run(ALONE | {"data": AUTSL_SHAPED | {"classes": 2}, "deploy": "onnxruntime"})  # loads every library
        for part in (commands, models, methods):
            pairs += zip(list(part(1)), part(10), strict=True)
    save("features", {"rows": [{"small": vars(small), "large": large and vars(large)} for small, large in pairs]})
    print("| feature | through | small size | small | ten times that | growth | baseline, at the larger size |")
    print("|---|---|---|---|---|---|---|", *(table_row(*pair) for pair in pairs), sep="\n")


if __name__ == "__main__":
    main()
