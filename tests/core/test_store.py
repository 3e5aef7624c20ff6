"""What is reused, and what is made again."""

import importlib
import json
import multiprocessing
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import kdkit
from support.clips import pack, random_clip
from support.runs import ROOT, TRAIN, distilled, entries, history, refusal, same_weights, teacher, toy, weights

LEARNER = {"use": "perceptron", "train": TRAIN | {"lr": 0.05}}


def taught(views=2, **changes):
    return toy(teachers={"a": LEARNER}, logits="aver", train=TRAIN | {"views": views}) | changes


def made(recipe, *overrides):
    """How many entries of each kind this run adds: models, then outputs."""
    before = [len(entries(kind)) for kind in ("models", "outputs")]
    kdkit.run(recipe, overrides)
    return len(entries("models")) - before[0], len(entries("outputs")) - before[1]


def test_only_what_a_change_touches_is_made_again():
    recipe = taught(baseline=True)
    assert made(recipe) == (3, 2)
    assert made(recipe, "name=other", "teachers.a.expect=0.1", "logits.temperature=4.0") == (0, 0)
    assert made(recipe, "logits.temperature=2") == (1, 0)
    assert made(recipe, "seed=1") == (2, 0)
    assert made(recipe, "train.views=3") == (1, 1)
    assert made(recipe, f"teachers.b={json.dumps(LEARNER | {'seed': 1})}") == (2, 2)
    assert made(recipe, "teachers.a.train.lr=0.01") == (2, 2)
    assert made(recipe, "data.seed=1") == (3, 2)


def test_renaming_a_teacher_retrains_nothing_and_renames_its_statistics():
    kdkit.run(taught())
    assert made(renamed := taught(teachers={"big": LEARNER})) == (0, 0)
    assert [key for key in history(kdkit.run(renamed))[0] if "share" in key] == ["logits.aver.share/big"]


def test_data_is_known_by_its_contents_and_not_its_path():
    def on(path):
        return distilled(data={"use": "keypoints", "path": path, "frames": 8}, teachers={"a": teacher(1)})

    assert made(on(pack("a.npz"))) == (2, 2)
    assert made(on(shutil.copy("a.npz", "b.npz"))) == (0, 0)
    Path("folder").mkdir()
    for name in ("clips.npz", "notes.npz"):
        shutil.copy("a.npz", f"folder/{name}")
    assert made(on("folder")) == (0, 0)
    assert made(on("folder"), "data.augment.jitter=0") == (2, 2)
    assert len(list(Path(".kdkit/data").glob("*/frames.bin"))) == 1
    assert made(on(pack("a.npz", [random_clip(100 + seed) for seed in range(24)]))) == (2, 2)


def test_the_design_plugin_works_and_editing_it_retrains_the_student_alone():
    plugin = Path(shutil.copy(ROOT / "examples" / "kdkit-sharpest" / "sharpest.py", "sharpest.py"))
    recipe = distilled(plugins=["sharpest.py"], logits={"use": "sharpest", "temperature": 2, "weight": 0.5})
    first = kdkit.run(recipe)
    plugin.write_bytes(plugin.read_bytes().replace(b"argmax(1)", b"argmin(1)"))
    assert made(recipe) == (1, 0)
    second = kdkit.run(recipe)
    assert first["run"] != second["run"]
    assert not same_weights(weights(first), weights(second))
    assert same_weights(weights(first, "teachers/a"), weights(second, "teachers/a"))


def test_a_components_fingerprint_follows_its_imports(monkeypatch):
    from kdkit.user_code.digests import modules_digest

    package = Path("mypack")
    package.mkdir()
    files = {"__init__": "", "main": "from .numbers import SIZE\nclass Thing: ...", "numbers": "SIZE = 1", "other": ""}
    files["numbers"] = "from myhelper import SIZE"
    Path("myhelper.py").write_text("SIZE = 1", encoding="utf-8")
    for name, text in files.items():
        (package / f"{name}.py").write_text(text, encoding="utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    from mypack.main import Thing

    digests = [modules_digest(Thing.__module__)]
    for name in ("mypack/other", "myhelper", "mypack/numbers"):
        Path(f"{name}.py").write_text("SIZE = 22", encoding="utf-8")
        assert modules_digest(Thing.__module__) == digests[-1]  # the old code is still what would run
        importlib.reload(importlib.import_module(name.replace("/", ".")))
        digests.append(modules_digest(Thing.__module__))
    assert digests[0] == digests[1] != digests[2] != digests[3]


def test_stored_outputs_teach_what_live_teachers_do():
    stored, live = (kdkit.run(distilled(train=TRAIN | {"views": views})) for views in (3, "live"))
    assert (stored["views"], live["views"]) == (3, "live")
    for one, other in zip(history(stored), history(live), strict=True):
        assert one == pytest.approx(other, rel=2e-3, abs=1e-4)


@pytest.mark.parametrize(("epochs", "views"), [(12, "live"), (13, 12), (150, 15)])
def test_auto_stores_only_where_views_are_reused(epochs, views):
    assert kdkit.check(taught("auto"), [f"train.epochs={epochs}"])["views"] == views


def test_views_that_cannot_fit_are_refused_before_any_training(monkeypatch):
    monkeypatch.setattr("kdkit.store.entries.Store.free_bytes", lambda _: 1000)
    assert "2 views need 1.2 kB" in refusal(taught())
    assert not entries("models")


def stored_arrays():
    return [np.load(file) for entry in entries("outputs") for file in sorted(entry.glob("*.npy"))]


def test_only_the_features_that_are_read_are_stored():
    kdkit.run(taught(1))
    assert [(array.shape[-1], array.dtype) for array in stored_arrays()] == [(3, "float32")]
    assert made(taught(1, features="static_average")) == (1, 1)
    assert made(taught(1), "seed=1") == made(taught(1, features="static_average", logits=None)) == (1, 0)


@pytest.mark.parametrize(("scale", "dtype"), [(1, "float16"), (1e6, "float32"), (1e-6, "float32")])
def test_features_are_halved_only_where_their_range_allows(scale, dtype):
    data = {"use": "blobs", "scale": scale, "noise": 0}
    kdkit.run(taught(1, data=data, teachers={"a": "embedder"}, logits=None, features="static_average"))
    assert [(array.shape[-1], array.dtype) for array in stored_arrays()] == [(4, dtype)]


def test_stale_outputs_are_replaced_by_a_fresh_entry(monkeypatch):
    kdkit.run(taught(1))
    (file,) = entries("outputs")[0].glob("*.npy")
    np.save(file, np.load(file)[:, ::-1] + 1)
    repaired = kdkit.run(taught(1, seed=1))
    assert len(entries("outputs")) == 2
    monkeypatch.setenv("KDKIT_STORE", "other")
    assert same_weights(weights(repaired), weights(kdkit.run(taught(1, seed=1), out="clean")))


def test_a_teacher_that_does_not_repeat_itself_is_named_and_auto_runs_a_random_one_live():
    for quirk in ("random", "crowd"):
        assert "teacher 'moody' does not repeat" in refusal(taught(teachers={"moody": LEARNER | {"quirk": quirk}}))
    assert (
        kdkit.run(taught("auto", teachers={"a": LEARNER | {"quirk": "random"}}), ["train.epochs=13"])["views"] == "live"
    )


def test_weights_that_a_teacher_loads_by_itself_are_part_of_the_key(monkeypatch):
    recipe = taught(1, teachers={"a": "embedder"}, logits=None, features="static_average")
    kdkit.run(recipe)
    monkeypatch.setenv("EMBEDDER_GAIN", "3")
    assert made(recipe) == (1, 1)


def test_a_truncated_entry_is_made_again():
    first = kdkit.run(taught())
    for file in [*Path(".kdkit").rglob("*.safetensors"), *Path(".kdkit").rglob("*.npy")]:
        file.write_bytes(file.read_bytes()[:-8])
    assert same_weights(weights(kdkit.run(taught(), out="again")), weights(first))


def test_deleting_the_store_loses_nothing_that_a_finished_run_needs(cli):
    result = kdkit.run(recipe := distilled(deploy={"use": "onnxruntime", "check_samples": 0}))
    listing = json.loads(cli("store", "--json").out)["entries"]
    assert sorted(entry["kind"] for entry in listing) == ["data", *["models"] * 3, *["outputs"] * 4, *["scores"] * 2]
    assert re.search(r"outputs .* teacher a \(signconv\) +2 ", cli("store").out)
    assert "Deleted 0 entries" in cli("store", "--delete", "--unused", "1").out
    assert "Deleted 4 entries" in cli("store", "--delete", "--kind", "outputs").out
    Path(".kdkit/data/mine").mkdir()
    assert "Deleted 6 entries" in cli("store", "--delete").out

    assert entries("data") == [Path(".kdkit/data/mine")]
    assert kdkit.run(recipe) == result
    shutil.rmtree(Path(result["run"], "deploy"))
    assert kdkit.run(recipe)["deploy"][0]["checksum"] == result["deploy"][0]["checksum"]
    assert not entries("models")
    assert kdkit.evaluate(result["run"])["scores"]["student"]["test"] == result["student"]["test"]
    assert isinstance(kdkit.load(result["run"], "teachers/a"), torch.nn.Module)


def test_two_spawned_runs_share_one_store():
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        one, other = pool.map(kdkit.run, [distilled(seed=seed) for seed in (0, 1)])
    assert len(entries("models")) == 4
    assert same_weights(weights(one, "teachers/b"), weights(other, "teachers/b"))
    assert not same_weights(weights(one), weights(other))
