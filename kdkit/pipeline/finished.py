"""What can be done with a finished run: load its models, score them, deploy the student again."""

import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from kdkit.deployment import deploy as deployment
from kdkit.deployment.board import Board
from kdkit.errors import KdkitError, suggest
from kdkit.files import read_json, write_json
from kdkit.interfaces.task import Task
from kdkit.interfaces.values import Batch, Output
from kdkit.pipeline.data import Data
from kdkit.pipeline.fine_tuning import fine_tune
from kdkit.pipeline.profiles import profile_student, profile_teacher
from kdkit.pipeline.robustness import robustness as measure_robustness
from kdkit.pipeline.saved import PathLike, SavedRun
from kdkit.pipeline.scoring import Exam
from kdkit.pipeline.splits import SPLITS
from kdkit.recipe.model import Choice
from kdkit.report.record import RunRecord
from kdkit.report.writing import conclude
from kdkit.training.hardware import choose_device


def load(run: PathLike, model: str = "student", plugins: Sequence[PathLike] = (), trust: bool = False) -> nn.Module:
    """The bare module, in eval mode. `model` is `student`, `baseline` or `teachers/<name>`."""
    return SavedRun(run, plugins, trust).module(model)


def evaluate(
    run: PathLike,
    overrides: Sequence[str] = (),
    splits: Sequence[str] = (),
    models: Sequence[str] = (),
    plugins: Sequence[PathLike] = (),
    trust: bool = False,
    data: Sequence[PathLike] = (),
    robustness: bool = False,
) -> dict[str, Any]:
    """Scores by model and split: by default the student and any baseline, on all held-out data.

    `overrides` change the run's `data` block or how its task scores. With `data`, a list of paths that take the place
    of `data.path` in turn, it gives one such report for each under `sets`. With `robustness`, the teachers are
    scored too, and all on disturbed inputs as well.
    """
    if data:
        chosen = {str(path): [*SavedRun(run, plugins, trust).data_block_for(Path(path)), *overrides] for path in data}
        for changes in chosen.values():  # a wrong path is refused before any set is scored
            SavedRun(run, plugins, trust, changes).choice("data")
        return {
            "sets": {
                path: evaluate(run, changes, splits, models, plugins, trust, (), robustness)
                for path, changes in chosen.items()
            }
        }
    saved = SavedRun(run, plugins, trust, overrides)
    if not (models or saved.folder.weights("student").is_file()):
        raise KdkitError(f"{saved.folder.path} has no trained student yet; run its recipe again to finish it")
    samples = saved.data()
    saved.require_same_answers()
    task, filled = saved.task(samples), [split for split in SPLITS if len(samples.rows[split])]
    if not splits and not {"val", "test"} & set(filled):
        raise KdkitError(
            "no sample of this data is held out: the run was trained on each, or the data puts it in train"
        )
    if task.learns_from_labels and not samples.has_labels:
        raise KdkitError(" ".join(["this data has no labels to score against.", *samples.source.caveats(samples.rows)]))
    for split in set(splits) - set(filled):
        raise KdkitError(f"the data has no '{split}' samples; {suggest(split, filled)}")
    everyone = (
        [*saved.models(), *(m for m in saved.loaded_teachers() if saved.model_choice(m).kind != "lookup")]
        if robustness
        else []
    )
    models = models or everyone or [model for model in saved.models() if not model.startswith("teachers/")]
    exams = {model: _exam(saved, model, task, samples) for model in models}
    report: dict[str, Any] = {"metric": task.metric, "data": samples.summary()}
    report["scores"] = {model: exam.score_splits(splits) for model, exam in exams.items()}
    if robustness:
        report["robustness"] = measure_robustness(exams, splits[-1] if splits else filled[-1])
        if not overrides and not splits:  # on the run's own data, so it belongs in its report
            _add_to_report(saved, report["robustness"])
    return report


def _add_to_report(saved: SavedRun, curves: dict[str, Any]) -> None:
    with saved.folder.locked():
        result = read_json(saved.folder.result)
        kept = result.setdefault("robustness", {})
        for name, curve in curves.items():
            earlier = kept[name]["scores"] if kept.get(name, {}).get("levels") == curve["levels"] else {}
            kept[name] = curve | {"scores": earlier | curve["scores"]}
        write_json(saved.folder.result, result)
        conclude(saved.folder.path, saved.registry)


def _exam(saved: SavedRun, model: str, task: Task, samples: Data) -> Exam:
    choice, network, device = saved.model_choice(model), saved.network(model, samples), choose_device()
    rendered, forward = samples.rendered(network.rendering), network
    if model in saved.loaded_teachers():  # its classes may be in another order
        student = profile_student(saved.network("student", samples), saved.model_choice("student"), samples)[1]
        aligned = profile_teacher(network, choice, samples, student, task.learns_from_labels).aligned

        def forward(batch: Batch) -> Output:
            return aligned(network(batch))

    network.to(device)
    return Exam(forward, task, rendered, device, model, partial(fine_tune, choice, network, rendered, model))


def deploy(
    run: PathLike,
    to: str,
    overrides: Sequence[str] = (),
    host: str | None = None,
    ssh_options: Sequence[str] = (),
    python: str = "python3",
    plugins: Sequence[PathLike] = (),
    trust: bool = False,
    model: str | None = None,
) -> dict[str, Any]:
    """One more bundle, with its entry added to `result.json`.

    `overrides` are the deployer's options, `data.*`, or those of `task.*` that change no weight. `model` is by
    default the student, or the model of the bundle that `to` names.
    """
    changes = [override for override in overrides if override.startswith(("data.", "task."))]
    options, record = [override for override in overrides if override not in changes], RunRecord(Path(run))
    named: dict[str, Any] = next((e for e in record.result["deploy"] if Path(to).name == Path(e["path"]).name), {})
    if Path(to).name != to or to != named.get("use"):  # it names one bundle, whose model and data stay
        model, changes = model or named.get("model"), [*named.get("changes", []), *changes]
    model, saved, folder = model or "student", SavedRun(run, plugins, trust, changes), record.folder
    choice = saved.deployer(named.get("options", {"use": to}), to, options)
    data = saved.data()
    saved.require_same_answers()
    if not all(len(data.rows[split]) for split in ("train", "val")):
        raise KdkitError("deploying needs the run's own data, with its training and validation samples")
    if board := Board(host, ssh_options, python) if host else None:
        board.reach()
    network = saved.network(model, data)
    if not hasattr(network, "deployed"):
        raise KdkitError(f"'{network.name}' serves only as a teacher, and cannot be exported")
    what = {"model": model, "changes": sorted({change.partition("=")[0]: change for change in changes}.values())}
    with folder.locked():
        result = read_json(folder.result)
        entries = {entry["path"]: entry for entry in result["deploy"]}
        path = _bundle_path(choice, what, entries, folder.path)
        subject = deployment.Subject.of(network, saved.task(data), data.rendered(network.rendering))
        entry = deployment.deploy(choice, subject, folder.path, path) | what
        # What boards measured still holds, if the bundle is the same.
        boards = entries[path].get("boards", {}) if entries.get(path, {}).get("checksum") == entry["checksum"] else {}
        try:
            if board:
                boards[board.host] = board.prove(folder.path / path)
        finally:
            entries[path] = entry = _with_boards(entry, boards, host)
            write_json(folder.result, result | {"deploy": list(entries.values())})
            conclude(folder.path, saved.registry)
    return entry


def _bundle_path(choice: Choice, what: dict[str, Any], entries: dict[str, Any], run: Path) -> str:
    """The same model and options renew their bundle; others never touch it."""
    same = [
        path
        for path, entry in entries.items()
        if entry["options"] == choice.resolved()
        and {"model": entry.get("model", "student"), "changes": entry.get("changes", [])} == what
    ]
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
