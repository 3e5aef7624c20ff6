"""Trains a run's model further, or its architecture from nothing, in order to score it on a few labels."""

import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from kdkit.files import read_json, write_json
from kdkit.interfaces.networks import Network
from kdkit.pipeline.components import checked_choice, parse_options
from kdkit.pipeline.data import Data
from kdkit.pipeline.feed import ViewFeed
from kdkit.pipeline.measuring import measure
from kdkit.pipeline.networks import seeded
from kdkit.pipeline.scoring import Exam, Scores
from kdkit.recipe.model import Choice
from kdkit.recipe.slots import Training
from kdkit.store.entries import Store
from kdkit.store.fingerprint import by_contents, fingerprint
from kdkit.training.checkpoint import Checkpoint
from kdkit.training.fit import Trainer
from kdkit.training.hardware import choose_hardware
from kdkit.training.objective import Objective
from kdkit.weights import digest_weights

_SCORES = "scores.json"


def fine_tune(
    choice: Choice, model: Network, data: Data, name: str, rows: np.ndarray, recipe: dict[str, Any], from_scratch: bool
) -> Scores:
    """See `Exam.fine_tune`. `recipe` may also have a `seed`, and the `data` options of its views."""
    if from_scratch and choice.pretrained:
        return {}  # its constructor may load weights, so there is no telling what "from nothing" would be
    task_choice, training = checked_choice("task", recipe["task"]), parse_options(Training, recipe["train"], [])
    task, seed = task_choice.component(task_choice.options, data.spec), recipe.get("seed", 0)
    data = data.with_views(recipe.get("data", {}))
    label = f"{'the architecture of ' if from_scratch else ''}{name} on {len(rows)} labels"

    def train(folder: Path) -> None:
        network, sample = _with_new_head(model, data.spec.outputs, seed, from_scratch), data.plain(rows[:1])
        hardware = choose_hardware(training, measure(network, sample, partial(network, sample))[2]["flops"])
        trainer = Trainer(Objective(network, task), ViewFeed(data, rows, hardware.device), training, hardware, seed)
        examine = partial(Exam, task=task, data=data, device=hardware.device)
        checkpoint = Checkpoint(folder / "checkpoint.pt")
        outcome = trainer.fit(f"Training {label}", lambda now: examine(now.eval()).score("val"), checkpoint, _ignore)
        network.bare().load_state_dict(outcome.kept_weights[0])
        scores = examine(network.eval()).score_splits()
        write_json(folder / _SCORES, {f"{s}.{metric}": scores[s][metric] for s in scores for metric in scores[s]})
        checkpoint.path.unlink(missing_ok=True)

    start = [replace(choice, parts={}).identity(), None if from_scratch else digest_weights(model)]
    held_out = [data.rows[split].tolist() for split in ("val", "test")]
    key = fingerprint(start, data.key, rows.tolist(), held_out, task_choice.identity(), by_contents(training), seed)
    return dict(read_json(Store().obtain("scores", key, label, train) / _SCORES))


def _with_new_head(model: Network, outputs: int, seed: int, from_scratch: bool) -> Network:
    network = copy.deepcopy(model).cpu().requires_grad_(True)
    network.taps = {}
    with seeded(seed):
        head = nn.Linear(network.head().in_features, outputs)  # type: ignore[arg-type]
        network.bare().set_submodule(str(network.head_layer), head)
        if from_scratch:
            fresh = type(network)(network.options, network.data).bare().state_dict()
            backbone = {key: value for key, value in fresh.items() if not key.startswith(f"{network.head_layer}.")}
            network.bare().load_state_dict(backbone, strict=False)
    return network


def _ignore(_: object) -> None:
    pass
