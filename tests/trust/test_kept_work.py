"""A bundle is the checked model and nothing else, and no command loses work."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import kdkit
from kdkit_skeleton.edge.formats.arrays import clip_of
from support.runs import alone, on_points, write_recipe

QUICK = {"use": "onnxruntime", "check_samples": 0}


def test_a_bundle_holds_no_value_of_any_sample():
    x = torch.rand(100, 4) + 5
    records = [{"signal": row, "patient": f"Name {n}", "label": n % 2} for n, row in enumerate(x)]
    Path("prepare.py").write_text("def prepare(item): return item['signal']", encoding="utf-8")
    data = {"prepare": "prepare.py:prepare"}
    bundle = Path(kdkit.distill(nn.Linear(4, 2), None, records, data=data, epochs=1, deploy=QUICK)[1]["run"], "deploy")
    with np.load(bundle / "onnxruntime/samples.npz") as samples:
        assert sorted(samples) == ["expected", "input/input"]
        assert not np.isin(samples["input/input"], x).any()
        assert 5 < samples["input/input"].min() < samples["input/input"].max() < 6


def test_a_data_override_makes_another_bundle_which_its_path_renews():
    kdkit.run(alone(deploy=QUICK), out="run")
    manifest = Path("run/deploy/onnxruntime/manifest.json").read_bytes()
    assert kdkit.deploy("run", "onnxruntime", ["data.frames=4"])["path"] == "deploy/onnxruntime-2"
    assert kdkit.deploy("run", "deploy/onnxruntime-2")["changes"] == ["data.frames=4"]
    assert Path("run/deploy/onnxruntime/manifest.json").read_bytes() == manifest

    predictor = kdkit.Predictor("run/deploy/onnxruntime")
    source = kdkit.open_data(alone()["data"])[0]
    with np.load("run/deploy/onnxruntime/samples.npz") as samples:
        assert not np.isin(samples["raw/0/keypoints"], source.clips.keypoints).all(2).any()
    clip = source.raw(0)["keypoints"]
    for marker in (0, -1):
        marked = np.nan_to_num(clip, nan=marker)
        from_a_file = clip_of(marked, source.clips.joints, ["x", "y"], "array")
        assert predictor.predict(marked) == predictor.predict(clip) == predictor.predict(from_a_file)


FORMS = {
    "ink.png": lambda grey: np.dstack([0 * grey] * 3 + [255 - grey]),
    "chalk.png": lambda grey: np.dstack([0 * grey + 255] * 3 + [grey]),
    "float.tif": lambda grey: (grey / 255).astype(np.float32),
    "12-bit.png": lambda grey: grey.astype(np.uint16) * 16,
    "8-in-16.png": lambda grey: grey.astype(np.uint16),
}


def write_form(name):
    greys = np.random.default_rng(0).integers(0, 256, (20, 8, 8), np.uint8)
    for number, grey in enumerate(greys):
        Path(f"data/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(FORMS[name](grey)).save(f"data/{number % 2}/{number:02}{name}")
    return greys


@pytest.mark.parametrize("name", FORMS)
def test_transparent_and_deep_images_keep_their_content(name):
    greys = write_form(name)
    np.testing.assert_array_equal(kdkit.open_data({"use": "images", "path": "data"})[0].raw(0)[..., 0], greys[0])


def test_an_image_gives_one_answer_as_a_file_an_array_or_a_pil_image():
    write_form("12-bit.png")
    student = {"use": "resnet", "width": 8, "blocks": [1]}
    kdkit.run(
        {"data": {"use": "images", "path": "data"}, "student": student, "train": {"epochs": 1}, "deploy": QUICK},
        out="run",
    )
    predictor, file = kdkit.Predictor("run/deploy/onnxruntime"), "data/0/0012-bit.png"
    with Image.open(file) as image:
        eight_bits, exif, turned = (np.asarray(image) // 16).astype(np.uint8), Image.Exif(), io.BytesIO()
        exif[0x0112] = 6
        Image.fromarray(np.rot90(eight_bits)).save(turned, "PNG", exif=exif)
        forms = [predictor.read(file)[0][1], image, np.asarray(image), Image.open(turned)]
        assert [predictor.predict(raw) for raw in forms] == [predictor.predict(eight_bits)] * 4


def test_more_class_names_than_a_recipe_file_may_hold():
    names = [f"{number} {'long name ' * 30}" for number in range(1000)]
    data = torch.randn(40, 4), torch.arange(40) % 2
    assert kdkit.distill(nn.Linear(4, 1000), None, data, classes=names, epochs=1)[0].out_features == 1000


def test_a_sweep_may_grow_in_its_folder_but_replaces_no_other(cli):
    recipe = write_recipe(on_points())
    assert cli("sweep", recipe, "seeds=[0]", "--out", "sweep").code == 0
    assert cli("sweep", recipe, "seeds=[0, 1]", "--out", "sweep").code == 0
    for other in ("seeds=[2]", "train.lr=0.01"):
        assert "holds another sweep" in cli("sweep", recipe, other, "--out", "sweep").err
    assert len(json.loads(Path("sweep/sweep.json").read_bytes())["variants"][0]["runs"]) == 2


def test_a_scratch_store_is_listed_and_is_deleted_only_once_its_process_is_gone(cli):
    with kdkit.Store().scratch("distilling") as scratch:
        assert "distilling" in cli("store").out
        assert "Deleted 0" in cli("store", "--delete").out
        scratch.root.rename(scratch.root.with_stem("killed"))
    assert "Deleted 1" in cli("store", "--delete").out
