"""Whatever stops a run, it says why, keeps what was finished, and then ends as an undisturbed run does."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import kdkit
from support.clips import pack, random_clip
from support.runs import ROOT, TRAIN, alone, assert_same_training, refusal, same_weights, toy, weights, write_recipe

MODELS = ("student", "baseline", "teachers/a")
RECIPE = toy(
    teachers={"a": {"use": "perceptron", "seed": 1, "train": TRAIN | {"lr": 0.05}}},
    logits="mag",
    features="static_average",
    train=TRAIN | {"lr": 0.05, "views": 2, "ema": 0.9},
    baseline=True,
    deploy={"use": "onnxruntime", "check_samples": 0},
)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("undisturbed"))
        return kdkit.run(RECIPE, out=Path("run").absolute())


def assert_same_run(folder, expected):
    result = json.loads(Path(folder, "result.json").read_bytes()) | {"run": folder}
    assert_same_training(result, expected, MODELS)
    assert [result[key] for key in ("student", "baseline", "teachers")] == [
        expected[key] for key in ("student", "baseline", "teachers")
    ]
    assert result["deploy"][0]["checksum"] == kdkit.Predictor(Path(folder, "deploy/onnxruntime")).manifest["checksum"]
    assert Path(folder, "report.html").read_bytes().rstrip().endswith(b"</html>")


@pytest.mark.skipif(sys.platform != "linux", reason="forks, so that each attempt need not import torch again")
def test_fifty_kills_at_random_points_in_every_stage(undisturbed):
    command = [sys.executable, ROOT / "tests/support/killer.py", write_recipe(RECIPE), "50"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kills = json.loads(done.stdout)
    assert len(kills) >= 50
    assert (
        min(
            Counter(kills)[stage]
            for stage in ("start", "teacher", "outputs", "student", "baseline", "deploy", "report")
        )
        >= 5
    )
    for folder in (folders := list(Path().glob("round*/run"))):
        assert_same_run(folder, undisturbed)
    assert folders


@pytest.fixture
def small_disk():
    """A function that sets its size."""
    Path("disk").mkdir()

    def mount(options):
        return subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", "disk"], capture_output=True).returncode

    if not shutil.which("mount") or mount("size=4k"):
        pytest.skip("needs the right to mount a tmpfs")
    yield lambda kilobytes: mount(f"remount,size={kilobytes}k")
    subprocess.run(["umount", "--lazy", "disk"])


def test_a_disk_that_fills_at_one_write_after_another(undisturbed, small_disk, monkeypatch):
    monkeypatch.setenv("KDKIT_STORE", "disk/store")
    monkeypatch.setattr("kdkit.store.entries.Store.free_bytes", lambda _: 2**30)  # as if another program filled it
    messages = []
    for kilobytes in [*range(8, 200, 12), *range(200, 2000, 60)]:
        small_disk(kilobytes)
        try:
            kdkit.run(RECIPE, out="disk/run")
            break
        except kdkit.KdkitError as error:
            messages.append(str(error))
    assert len(messages) > 10 and all("the disk is full" in message for message in messages), set(messages)
    assert_same_run("disk/run", undisturbed)


@pytest.mark.parametrize("allocate", [torch.empty, np.empty])
def test_memory_that_runs_out(undisturbed, monkeypatch, allocate, capfd):
    with monkeypatch.context() as patch:
        from kdkit.pipeline.teacher_outputs import StoredOutputs

        patch.setattr(StoredOutputs, "rows", lambda *_: allocate(2**58))
        assert "memory ran out" in refusal(RECIPE, out="run")
    kdkit.run(RECIPE, out="run")
    assert "Reusing teacher a" in capfd.readouterr().err
    assert_same_run("run", undisturbed)


def test_each_file_of_the_store_cut_short_in_turn(undisturbed):
    kdkit.run(RECIPE, ["deploy=null"], "first")
    files = [file for kind in ("models", "outputs", "scores") for file in Path(".kdkit", kind).glob("*/*")]
    for number, file in enumerate({(file.parts[1], file.name): file for file in files}.values()):
        file.write_bytes(file.read_bytes()[:20])
        again = kdkit.run(RECIPE, ["deploy=null"], f"again{number}")
        assert same_weights(weights(again), weights(undisturbed)) and again["teachers"] == undisturbed["teachers"]
    assert number >= 6


def test_data_or_weights_edited_between_runs_are_never_mixed_with_the_old(monkeypatch):
    taught = kdkit.run(alone(data={"use": "keypoints", "path": pack(), "frames": 8}), out="first")
    shutil.copy("first/student.safetensors", "teacher.safetensors")
    teacher = alone()["student"] | {"checkpoint": "teacher.safetensors", "expect": 0}
    data = {"use": "keypoints", "path": "clips.npz", "frames": 8}
    recipe = alone(data=data, teachers={"a": teacher}, logits="aver", train=TRAIN | {"views": 2})
    before = kdkit.run(recipe, out="run")
    edits = {
        "teachers.a": lambda: save_file(
            {k: v + (k == "fc.weight") * v for k, v in weights(taught).items()}, "teacher.safetensors"
        ),
        "data": lambda: pack(clips=[random_clip(seed + 99, 5 + seed % 7) for seed in range(24)]),
    }
    for number, (part, edit) in enumerate(edits.items()):
        edit()
        assert part in refusal(recipe, out="run")
        after = kdkit.run(recipe)
        with monkeypatch.context() as patch:
            patch.setenv("KDKIT_STORE", f"fresh-store{number}")
            assert same_weights(weights(after), weights(kdkit.run(recipe, out=f"fresh{number}")))
        assert not same_weights(weights(after), weights(before))
        before = after
