"""`python tests/formats/make.py 2` writes 2.zip: synthetic clips, a run, its bundle. A released one never changes."""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import kdkit
from kdkit.cli import main
from kdkit_skeleton import puppet

TINY = {"use": "signconv", "size": "s", "width": 0.15}
TRAIN = {"epochs": 40, "batch_size": 6, "lr": 0.02, "device": "cpu", "validate_every": 20}


def make():
    for signer, sign in np.ndindex(6, 3):
        clip = puppet.perform(puppet.invent_sign(sign), puppet.invent_signer(signer), (signer, sign))
        (folder := Path("files", ["bir", "iki", "üç"][sign])).mkdir(parents=True, exist_ok=True)
        np.savez(folder / f"signer{signer}.npz", keypoints=clip[::3], fps=10, estimator="synthetic puppet")
    with contextlib.suppress(SystemExit):
        main(["data", "pack", "files"])
    recipe = {
        "name": "fixture",
        "data": {"use": "keypoints", "path": "clips.npz", "frames": 8},
        "teachers": {"a": TINY | {"seed": 1, "train": TRAIN}},
        "student": TINY,
        "logits": "mag",
        "train": TRAIN,
        "baseline": True,
        "deploy": {"use": "onnxruntime", "check_samples": 0},
    }
    kdkit.run(recipe, out="run")
    saved = Path("run/recipe.yaml")  # a run keeps its data's whole path, and these files will move
    saved.write_text(saved.read_text("utf-8").replace(str(Path("clips.npz").absolute()), "clips.npz"), "utf-8")
    predictor = kdkit.Predictor("run/deploy/onnxruntime")
    said = {name: predictor.predict(clip) for name, clip in predictor.read("clips.npz")}
    answers = {name: [answer["label"], answer["confidence"]] for name, answer in said.items()}
    Path("answers.json").write_text(json.dumps(answers, indent=1), encoding="utf-8")


if __name__ == "__main__":
    target = Path(__file__).with_name(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        make()
        shutil.copytree(".", "kept", ignore=shutil.ignore_patterns(".*", "files", "kept", "__pycache__"))
        shutil.make_archive(str(target), "zip", "kept")
