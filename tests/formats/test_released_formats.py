"""What users stored with a release opens, whole, in every later one. Each zip here was written by make.py."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import kdkit
from kdkit.edge import manifest
from kdkit.pipeline import run_folder
from kdkit_skeleton import clips
from support.bundles import run_py
from support.runs import alone
from support.videos import write_video

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))
BUNDLE = "run/deploy/onnxruntime"


@pytest.fixture(params=ARCHIVES, ids=lambda archive: f"format {archive.stem}")
def answers(request):
    """Unpacks it, and gives what its bundle said of each clip when it was made."""
    shutil.unpack_archive(request.param)
    said = json.loads(Path("answers.json").read_bytes())
    return {name: [label, pytest.approx(confidence, abs=1e-3)] for name, (label, confidence) in said.items()}


def predicted(output):
    return {row["sample"]: [row["prediction"]["label"], row["prediction"]["confidence"]] for row in json.loads(output)}


def test_every_current_format_has_a_fixture():
    assert {str(module.FORMAT) for module in (manifest, run_folder, clips)} <= {archive.stem for archive in ARCHIVES}


def test_packed_clips(answers, cli):
    found = json.loads(cli("data", "inspect", "clips.npz", "--json").out)
    assert found["classes"] == {"bir": 6, "iki": 6, "üç": 6}
    assert kdkit.check(alone(data={"use": "keypoints", "path": "clips.npz"}))["data"]["train"] == 12


def test_a_bundle(answers, cli):
    assert predicted(cli("predict", BUNDLE, "clips.npz", "--json").out) == answers
    assert predicted(run_py(BUNDLE, "predict", "clips.npz", "--json").stdout) == answers
    np.savez("one.npz", **kdkit.Predictor(BUNDLE).read("clips.npz")[0][1])
    assert len(cli("stream", BUNDLE, "one.npz").out.splitlines()) == 1
    assert cli("bench", BUNDLE, "--seconds", 0.01).code == 0


def test_a_run_folder(answers, cli):
    result, samples = json.loads(Path("run/result.json").read_bytes()), np.load(f"{BUNDLE}/samples.npz")
    with torch.no_grad():
        logits = kdkit.load("run")(torch.from_numpy(samples["input/input"]))
    np.testing.assert_allclose(logits, samples["expected"], atol=1e-4)

    stored = {"student": result["student"], "baseline": result["baseline"], "teachers/a": result["teachers"]["a"]}
    scores = kdkit.evaluate("run", models=list(stored))["scores"]
    assert scores == {model: {split: entry[split] for split in ("val", "test")} for model, entry in stored.items()}
    assert kdkit.write_report("run")["gain"] == result["gain"]

    again = kdkit.deploy("run", "onnxruntime", ["threads=2", "check_samples=0"])
    assert predicted(cli("predict", Path("run", again["path"]), "clips.npz", "--json").out) == answers
    assert kdkit.check("run/recipe.yaml")["teachers"]["a"]["parameters"] == result["teachers"]["a"]["parameters"]


def test_a_bundle_that_asks_for_an_old_mediapipe_says_how_to_renew_it(cli):
    shutil.unpack_archive(ARCHIVES[0])
    write_video("signing.mp4", lambda _: None)
    for command in ("predict", "stream"):
        assert "kdkit deploy RUN --to" in cli(command, BUNDLE, "signing.mp4").err
