"""The four teachers against their official implementations' outputs."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch

import kdkit

GOLDEN = Path(__file__).parents[1] / "golden" / "models"
MODELS = sorted(file.stem for file in GOLDEN.glob("*.json"))

pytestmark = pytest.mark.golden


def pattern(golden, k, shape):
    a, b, c, p = (golden["constants"][name] for name in "abcp")
    i = np.arange(math.prod(shape), dtype=np.int64)
    return torch.from_numpy(2 * ((a * i * i + b * k * i + c * k * k) % p) / p - 1).reshape(shape)


def official_checkpoint(golden, constructed):
    """Every key of the official model, as DataParallel saves it."""
    tensors = {}
    for entry in golden["tensors"]:
        key, shape = entry["key"], entry["shape"]
        if entry["mode"] == "keep":
            tensors[key] = constructed.get(key, torch.zeros(shape))
        else:
            start = constructed[key].double() if entry["mode"] == "add" else 0
            tensors[key] = (start + entry["offset"] + entry["scale"] * pattern(golden, entry["k"], shape)).float()
    return {f"module.{key}": tensor for key, tensor in tensors.items()}


def load(name):
    golden = json.loads((GOLDEN / f"{name}.json").read_bytes())
    spec = kdkit.DataSpec(list(map(str, range(golden["num_classes"]))), {"layout": "sign27"})
    return golden, spec, kdkit.build_model(name, spec).bare().state_dict()


@pytest.mark.parametrize("name", MODELS)
def test_an_official_checkpoint_gives_the_official_logits(name):
    golden, spec, constructed = load(name)
    torch.save(official_checkpoint(golden, constructed), "official.pt")
    shape = golden["input_shape"]
    clips = (pattern(golden, 0, shape) * torch.arange(1, shape[0] + 1).reshape(-1, 1, 1, 1, 1)).float()
    assert clips.flatten()[:4].tolist() == pytest.approx(golden["input_first4"])

    logits = kdkit.build_model({"use": name, "checkpoint": "official.pt"}, spec).bare()(clips)

    torch.testing.assert_close(logits, torch.tensor(golden["logits"]), atol=golden["atol"], rtol=0)


@pytest.mark.parametrize("name", MODELS)
def test_the_graph_is_the_official_one(name):
    golden, _, constructed = load(name)
    key = next(key for key in ("A", "l1.gcn1.PA", "l1.gcn1.DecoupleA") if key in constructed)
    graph = constructed[key][:, 0] if constructed[key].dim() == 4 else constructed[key]
    expected = torch.zeros_like(graph)
    for subset, row, column, value in golden["adjacency_nonzero"]:
        expected[subset, row, column] = value
    torch.testing.assert_close(graph, expected)
