"""Tiny recipes, and ways to look at what a run left."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file

import kdkit
from kdkit.deployment.deploy import try_deployers
from kdkit.pipeline.flow import run_in
from kdkit.pipeline.plan import Plan
from kdkit.recipe.validation import load_recipe
from kdkit.store.entries import Store

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("KDKIT_SHARED", ROOT.parent / "shared"))
TOYS = str(Path(__file__).with_name("toys"))

DATA = {"use": "synthetic_signs", "classes": 4, "signers": 10, "frames": 8}
SMALL = {"use": "signconv", "size": "s", "width": 0.3}
TRAIN = {"epochs": 3, "batch_size": 12, "warmup": 1, "device": "cpu"}


def alone(**changes):
    return {"data": DATA, "student": SMALL, "train": TRAIN} | changes


def teacher(seed, **changes):
    return SMALL | {"seed": seed, "train": TRAIN, "expect": 0} | changes


def distilled(**changes):
    taught = {"teachers": {"a": teacher(1), "b": teacher(2)}, "logits": "mag", "features": "static_average"}
    return alone(**taught, train=TRAIN | {"views": 2}) | changes


def toy(**changes):
    """On the plugins in toys/, where a run takes a tenth of a second."""
    return {"plugins": [TOYS], "data": "blobs", "student": "perceptron", "train": TRAIN | {"lr": 0.05}} | changes


def write_recipe(recipe, name="recipe.yaml"):
    Path(name).write_text(json.dumps(recipe), encoding="utf-8")  # JSON is YAML
    return name


def weights(result, model="student"):
    return load_file(Path(result["run"], f"{model}.safetensors"))


def same_weights(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[key], other[key]) for key in one)


def history(result, model="student"):
    lines = Path(result["run"], "metrics.jsonl").read_text(encoding="utf-8").splitlines()
    return [record for record in map(json.loads, lines) if record.pop("model") == model]


def assert_same_training(result, expected, models):
    for model in models:
        assert same_weights(weights(result, model), weights(expected, model)), model
        assert history(result, model) == history(expected, model)


def on_one_device_and_on_two(recipe):
    """Each with a store of its own, or the second would reuse the first."""
    results = [run_in(Store(Path(f"store{n}")), recipe, [f"train.devices={n}"], f"run{n}") for n in (1, 2)]
    assert [result["student"]["processes"] for result in results] == [1, 2]
    return results


def entries(kind):
    return sorted(path for path in Path(".kdkit", kind).glob("*") if not path.suffix)


def refusal(*arguments, **keywords):
    with pytest.raises(kdkit.KdkitError) as raised, mock.patch("kdkit.pipeline.flow.try_deployers", try_deployers):
        kdkit.run(*arguments, **keywords)
    return str(raised.value)


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs real data: {name} under $KDKIT_SHARED or ../shared")
    return SHARED / name


def own(name, **args):
    """A model of a user's, from own_code.py."""
    return {"use": "module", "factory": f"support.own_code:{name}", "args": args}


def oracle(**changes):
    return own("oracle", **changes.pop("args", {})) | {"pretrained": True} | changes


def on_points(**changes):
    data = {"use": "dataset", "train": "support.own_code:points"}
    return {"data": data, "student": own("mlp"), "train": TRAIN | {"lr": 0.05}} | changes


SHAPES = {"use": "synthetic_shapes", "count": 60}
TINY_RESNET = {"use": "resnet", "width": 8, "blocks": [1, 1, 1]}


def on_shapes(**changes):
    return {"data": SHAPES, "student": TINY_RESNET, "train": TRAIN | {"epochs": 2}} | changes


def untrained(block, **changes):
    """A teacher whose random weights will do."""
    return block | {"pretrained": True, "expect": 0} | changes


def plan_of(recipe):
    return Plan(load_recipe(recipe), Store())
