"""What can be done with a finished run: load its models, score them, deploy the student again."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from kdkit.deployment import deploy as deployment
from kdkit.deployment.board import Board
from kdkit.errors import KdkitError, first_few, suggest
from kdkit.files import read_json, write_json
from kdkit.interfaces.networks import Network
from kdkit.interfaces.task import Task
from kdkit.interfaces.values import DataSpec
from kdkit.pipeline.data import Data
from kdkit.pipeline.networks import build_network
from kdkit.pipeline.run_folder import RunFolder
from kdkit.pipeline.scoring import score_splits
from kdkit.pipeline.splits import SPLITS
from kdkit.recipe.document import apply_override, read_document
from kdkit.recipe.model import Choice
from kdkit.recipe.validation import Checker
from kdkit.registry import Registry
from kdkit.store.entries import Store
from kdkit.training.hardware import choose_device

PathLike = str | os.PathLike[str]


def load(run: PathLike, model: str = "student", plugins: Sequence[PathLike] = ()) -> nn.Module:
    """The bare module, in eval mode. `model` is `student`, `baseline` or `teachers/<name>`."""
    return _SavedRun(run, plugins).network(model).bare()


def evaluate(
    run: PathLike,
    overrides: Sequence[str] = (),
    splits: Sequence[str] = (),
    models: Sequence[str] = (),
    plugins: Sequence[PathLike] = (),
) -> dict[str, Any]:
    """Scores by model and split: by default the student and any baseline, on all held-out data.

    `overrides` change the run's `data` block, as in `data.path=other.npz`.
    """
    saved = _SavedRun(run, plugins, overrides)
    data, task, device = saved.data(), saved.task(), choose_device()
    filled = [split for split in SPLITS if len(data.rows[split])]
    if not splits and not {"val", "test"} & set(filled):
        raise KdkitError("the run was trained on every sample of this data, so none can be scored as held out")
    for split in set(splits) - set(filled):
        raise KdkitError(f"the data has no '{split}' samples; {suggest(split, filled)}")
    models = models or [model for model in saved.models() if not model.startswith("teachers/")]
    scores = {
        model: score_splits(model, saved.network(model).to(device), task, data, device, splits) for model in models
    }
    return {"metric": task.metric, "data": data.summary(), "scores": scores}


def deploy(
    run: PathLike,
    to: str,
    overrides: Sequence[str] = (),
    host: str | None = None,
    ssh_options: Sequence[str] = (),
    python: str = "python3",
    plugins: Sequence[PathLike] = (),
) -> dict[str, Any]:
    """One more bundle, with its entry added to `result.json`. `overrides` are the deployer's options, or `data.*`."""
    saved = _SavedRun(run, plugins, [override for override in overrides if override.startswith("data.")])
    if not (folder := saved.folder).result.is_file():
        raise KdkitError(f"{folder.path} is not finished; run its recipe again first")
    choice = saved.deployer(to, [override for override in overrides if not override.startswith("data.")])
    data = saved.data()
    if not all(len(data.rows[split]) for split in ("train", "val")):
        raise KdkitError("deploying needs the run's own data, with its training and validation samples")
    if board := Board(host, ssh_options, python) if host else None:
        board.reach()
    with folder.locked():
        result = read_json(folder.result)
        entries = {entry["path"]: entry for entry in result["deploy"]}
        path = _bundle_path(choice, entries, folder.path)
        entry = deployment.deploy(choice, saved.network("student"), saved.task(), data, folder.path, path)
        # What boards measured still holds, if the bundle is the same.
        boards = entries[path].get("boards", {}) if entries.get(path, {}).get("checksum") == entry["checksum"] else {}
        try:
            if board:
                boards[board.host] = board.prove(folder.path / path)
        finally:
            entries[path] = entry = _with_boards(entry, boards, host)
            write_json(folder.result, result | {"deploy": list(entries.values())})
    return entry


def _bundle_path(choice: Choice, entries: dict[str, Any], run: Path) -> str:
    """The same options renew their bundle; other options never touch it."""
    same = [path for path, entry in entries.items() if entry["options"] == choice.resolved()]
    names = (f"deploy/{choice.name}" + (f"-{number}" if number > 1 else "") for number in itertools.count(1))
    return same[0] if same else next(name for name in names if name not in entries and not (run / name).exists())


def _with_boards(entry: dict[str, Any], boards: dict[str, Any], latest: str | None) -> dict[str, Any]:
    """A board's timings take the place of this machine's."""
    if not boards:
        return entry
    host = latest if latest in boards else list(boards)[-1]
    timing = boards[host]["bench"]
    kept = {key: value for key, value in entry.items() if key != "lacking"}
    return kept | {"ran": True, "ran_on": host, **deployment.latencies(timing), "boards": boards}


class _SavedRun:
    """A run folder is data, so the plugin files that its recipe names run only if the caller names them too."""

    def __init__(self, path: PathLike, plugins: Sequence[PathLike], data_overrides: Sequence[str] = ()) -> None:
        self.folder = RunFolder(Path(path))
        self.spec = DataSpec(**self.folder.read_record()["data"])
        for override in data_overrides:
            if not override.startswith(("data.", "data=")):
                raise KdkitError(f"'{override}': only `data` can be changed once a run is trained")
        self._document = read_document(self.folder.recipe, data_overrides)
        self._registry = Registry(map(Path, plugins))

    def models(self) -> list[str]:
        names = ["student", "baseline", *(f"teachers/{name}" for name in self._document.values["teachers"])]
        return [name for name in names if self.folder.weights(name).is_file()]

    def network(self, model: str) -> Any:
        if model not in self.models():
            raise KdkitError(f"{self.folder.path} has no weights for '{model}'; {suggest(model, self.models())}")
        path = tuple(model.split("/")) if model.startswith("teachers/") else ("student",)
        network: Network = build_network(self._choice(*path), self.spec, 0, self.folder.weights(model))
        return network.eval()

    def task(self) -> Task:
        choice = self._choice("task")
        return choice.component(choice.options, self.spec)

    def deployer(self, name: str, overrides: Sequence[str]) -> Choice:
        """The options of the bundle of this name or path, if the run has one, overridden."""
        entries = read_json(self.folder.result)["deploy"]
        known = (entry["options"] for entry in entries if Path(name).name == Path(entry["path"]).name)
        self._document.values["deploy"] = next(known, {"use": name})
        self._document.origins = {(): f"--to {name}"}
        for override in overrides:
            apply_override(self._document, f"deploy.{override}")
        return self._choice("deploy")

    def data(self) -> Data:
        """With its labels renumbered to the run's classes, which are matched by name."""
        data = Data(self._choice("data"), Store(), np.load(self.folder.trained_on))
        if changed := [key for key, value in self.spec.details.items() if data.spec.details.get(key) != value]:
            raise KdkitError(f"this data differs in {first_few(changed)} from what the run was trained on")
        if data.spec.classes != self.spec.classes:
            samples, numbers = data.source.samples, {name: number for number, name in enumerate(self.spec.classes)}
            used = [data.spec.classes[label] for label in np.unique(samples.targets)]
            if unknown := [name for name in used if name not in numbers]:
                raise KdkitError(f"this data has classes that the run never learned: {first_few(unknown)}")
            renumber = np.array([numbers.get(name, -1) for name in data.spec.classes])
            data.source.samples, data.spec = replace(samples, targets=renumber[samples.targets]), self.spec
        return data

    def _choice(self, kind: str, *name: str) -> Choice:
        checker = Checker(self._document, self._registry, files_needed=kind in ("data", "deploy"))
        block = self._document.values[kind]
        choice = checker.choice(kind, block[name[0]] if name else block, (kind, *name))
        try:
            checker.problems.raise_if_any()
        except KdkitError as error:
            if files := self._document.values["plugins"]:
                raise KdkitError(
                    f"{error}\nThis run used the plugin files {first_few(files)}. "
                    "If it needs them and you trust them, name them with --plugin (`plugins=` in Python)"
                ) from None
            raise
        return choice
