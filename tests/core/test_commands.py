import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import kdkit
from support.clips import inputs, open_source, pack, random_clip
from support.runs import TRAIN, alone, distilled, entries, history, write_recipe


def test_a_run_leaves_the_documented_files_and_figures(cli):
    done = cli("run", write_recipe(distilled(baseline=True, deploy="onnxruntime", name="a b/c")), "--json")
    result = json.loads(done.out)
    run = Path(result.pop("run"))

    assert re.fullmatch(r"runs/a-b-c-[0-9a-f]{8}", run.as_posix())
    assert {file.name for file in run.glob("[!.]*")} == {
        *("run.json", "trained_on.npy", "splits.npz", "code.json", "recipe.yaml", "result.json", "metrics.jsonl"),
        *("student.safetensors", "baseline.safetensors", "teachers", "deploy", "report.html", "answers"),
    }
    assert json.loads((run / "result.json").read_bytes()) == result
    assert (result["format"], result["data"]["synthetic"]) == (1, True)
    assert list(result["seconds"]) == ["data", "teachers", "teacher_outputs", "distill", "baseline", "deploy"]
    assert min(result["seconds"].values()) > 0
    assert result["student"]["parameters"] == sum(parameter.numel() for parameter in kdkit.load(run).parameters())
    assert {"parameters", "flops", "val", "test"} <= set(result["teachers"]["a"])
    (bundle,) = result["deploy"]
    assert (bundle["path"], bundle["ran"], bundle["agreement"]) == ("deploy/onnxruntime", True, 1)
    assert bundle["latency_ms"] > 0
    statistics = {"unmasked", "gate_entropy", "share/a", "share/b"}
    assert {f"logits.mag.{name}" for name in statistics} <= set(history({"run": run})[0])

    table = cli("run", "recipe.yaml")
    assert all(words in table.out for words in ("SYNTHETIC", "teacher a", "student alone", "student, distilled", " ms"))
    assert "already trained" in table.err
    assert "\x1b" not in done.err + table.out

    shutil.rmtree(run / "deploy")
    assert cli("run", "recipe.yaml").code == 0
    assert (run / "deploy/onnxruntime/model.onnx").is_file()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "quikstart"], "did you mean 'quickstart'?"),
        (["check", "quickstart", "student.use=sinconv"], "did you mean 'signconv'?"),
        (["eval", "."], "not a run folder"),
        (["deploy", ".", "--to", "ncnn"], "not a run folder"),
        (["predict", ".", "a.npy"], "not a bundle"),
        (["store", "--kind", "model"], "did you mean 'models'?"),
        (["rnu"], "No such command"),
    ],
)
def test_a_users_mistake_exits_2_with_its_cause(cli, arguments, cause):
    failed = cli(*arguments)
    assert (failed.code, failed.out) == (2, "")
    assert cause in failed.err


def test_check_estimates_and_trains_nothing(cli):
    report = json.loads(cli("check", write_recipe(distilled(baseline=True, deploy="onnxruntime")), "--json").out)
    assert report["store_bytes"] == 2 * 24 * 2 * (4 + 16) * 4  # views, clips, teachers, logits and features, bytes
    assert "went through training and onnxruntime" in cli("check", "recipe.yaml").out
    assert not Path("runs").exists()
    assert not entries("models")
    longer = kdkit.check("recipe.yaml", ["train.epochs=3000"])["seconds"]
    assert longer["distill"] > 10 * report["seconds"]["distill"]


def test_plugins_lists_every_shipped_component(cli):
    listing = json.loads(cli("plugins", "--json").out)
    assert {("teachers", "slgcn"), ("logits", "mag"), ("deploy", "tensorrt")} < {
        (component["key"], component["use"]) for component in listing["components"]
    }
    assert all(component["about"] for component in listing["components"])
    assert listing["broken"] == {}


@pytest.fixture
def finished():
    data = {"use": "keypoints", "path": pack(), "frames": 8}
    return kdkit.run(alone(data=data, train=TRAIN | {"epochs": 10}, baseline=True))


def test_eval_gives_what_the_loaded_module_scores(cli, finished):
    source = open_source("clips.npz", frames=8)
    rows = np.flatnonzero(source.samples.splits == "train")
    with torch.no_grad():
        right = kdkit.load(finished["run"])(inputs(source, rows)).argmax(1).numpy() == source.samples.targets[rows]
    scores = json.loads(cli("eval", finished["run"], "--split", "train", "--split", "test", "--json").out)["scores"]
    assert scores["student"]["train"]["top1"] == right.mean() > 0.5
    assert scores["baseline"]["test"] == finished["baseline"]["test"]


def test_eval_on_other_data_matches_classes_by_name(cli, finished):
    pack("other.npz", classes=["üç", "two", "one", "unused"], labels=2 - np.arange(24) % 3)
    renamed = kdkit.evaluate(finished["run"], ["data.path=other.npz"], splits=["train", "test"])
    assert renamed["scores"] == kdkit.evaluate(finished["run"], splits=["train", "test"])["scores"]

    pack("new.npz", classes=["one", "two", "four"])
    for override, cause in [("data.path=new.npz", "never learned: four"), ("data.layout=hands20", "differs in layout")]:
        assert cause in cli("eval", finished["run"], override).err
    assert "only `data`" in cli("eval", finished["run"], "student.size=m").err


def test_eval_never_scores_what_the_run_trained_on_as_held_out(cli):
    result = kdkit.run(
        alone(data={"use": "keypoints", "path": pack(splits=["train"] * 24), "frames": 8, "test_share": 0})
    )
    train, val = result["data"]["train"], result["data"]["val"]
    assert train + val == 24 > 2 * val > 0
    for overrides in ([], ["data.seed=1", "data.validation_share=0.5"]):
        report = kdkit.evaluate(result["run"], overrides)
        assert (report["data"], report["scores"]["student"]["val"]) == (result["data"], result["student"]["val"])

    relabelled = kdkit.evaluate(result["run"], [f"data.path={pack('test.npz', splits=['test'] * 24)}"])["data"]
    assert (relabelled["val"], len(relabelled["duplicates_left_out"])) == (val, train)
    unseen = pack("unseen.npz", [random_clip(seed) for seed in range(50, 60)], splits=["train"] * 10)
    assert kdkit.evaluate(result["run"], [f"data.path={unseen}"])["data"]["val"] == 10


def test_a_run_from_a_newer_format_is_refused(cli, finished):
    Path(finished["run"], "run.json").write_text('{"format": 2}', encoding="utf-8")
    assert "newer kdkit" in cli("eval", finished["run"]).err


def test_piped_progress_is_plain_lines_with_the_time_left(monkeypatch, capsys):
    clock = iter(range(0, 1000, 20))
    monkeypatch.setattr("kdkit.progress.time", type("Clock", (), {"monotonic": clock.__next__}))
    with kdkit.track("Work [red]", 4) as advance:
        advance(1, "first")
    assert capsys.readouterr().err == "Work [red]: 25%, 0:01:00 left  first\nWork [red]: done in 0:00:40  first\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar(monkeypatch):
    reader, writer = os.openpty()
    with open(writer, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        patch.setenv("TERM", "xterm")
        with kdkit.track("Work", 4) as advance:
            advance(2)
        shown = os.read(reader, 10_000).decode()
    assert all(part in shown for part in ("Work", "━", "50%", "left"))
