"""Notices when the user's code that a run names no longer does what it did in training."""

from typing import Any

import numpy as np
import torch

from kdkit.arrays import read_npz
from kdkit.errors import KdkitError, first_few
from kdkit.files import read_json, write_json
from kdkit.interfaces.networks import Architecture, Network
from kdkit.pipeline.networks import made_up_batch, seeded
from kdkit.pipeline.run_folder import SAMPLES, RunFolder
from kdkit.pipeline.scoring import Exam
from kdkit.recipe.model import Choice
from kdkit.store.contents import files_digest

PROBE_SAMPLES, PROBE_VALUES = 8, 64
# Of the outputs' length. Other processors and library versions stay far below it.
TOLERANCE = 1e-3
SCORE_TOLERANCE = 0.01
ADVICE = (
    "Restore the code that it was trained with; or, to use these weights with the new code, give them as the "
    "`checkpoint` of a new run"
)


def record_code(folder: RunFolder, digest: str, models: dict[str, Network], loaded: dict[str, Choice]) -> None:
    """`digest` covers the source, and `models` are trained ones that the user's code builds.

    `loaded` are the teachers whose weights stay outside the run.
    """
    probes = {
        name: {"example": m.origin["example"], "outputs": _probe(m, m.origin["example"])} for name, m in models.items()
    }
    files = {name: _files_digest(teacher) for name, teacher in loaded.items()}
    write_json(folder.code, {"digest": digest, "probes": probes, "files": files})


def require_same_files(folder: RunFolder, name: str, teacher: Choice) -> None:
    recorded = read_json(folder.code).get("files", {}).get(name) if folder.code.is_file() else None
    if recorded not in (None, _files_digest(teacher)):
        raise KdkitError(
            f"{folder.path}: {first_few(map(str, teacher.files()))} has changed since the run, so it is no longer "
            f"'{name}'. Restore it, or score it as the teacher of a new run"
        )


def _files_digest(teacher: Choice) -> str:
    return files_digest({str(position): file for position, file in enumerate(teacher.files()) if file.is_file()})


def recorded_digest(folder: RunFolder) -> str | None:
    return read_json(folder.code)["digest"] if folder.code.is_file() else None


def require_same_outputs(folder: RunFolder, name: str, model: Network) -> None:
    if not folder.code.is_file() or not (probe := read_json(folder.code)["probes"].get(name)):
        return
    if not (before := probe["outputs"]) or not (now := _probe(model, probe["example"])):
        return
    if len(now) != len(before) or np.linalg.norm(np.subtract(now, before)) > TOLERANCE * np.linalg.norm(before):
        raise KdkitError(
            f"{folder.path}: the code of '{name}' has changed since training, and gives other outputs with the same "
            f"weights. {ADVICE}"
        )


def require_same_answers(folder: RunFolder, exam: Exam) -> None:
    """Compares the student's scores and confidences on the run's validation samples, if `exam` still has them all."""
    ids, rows, metric = read_npz(folder.answers(SAMPLES))["val.id"], exam.data.rows["val"], exam.task.metric
    rows = rows[np.isin(exam.source.samples.ids[rows], ids)]
    before = read_json(folder.result)["student"]["val"].get(metric)
    if before is None or exam.source.views == "random" or not np.array_equal(exam.source.samples.ids[rows], ids):
        return
    exam.data.rows = exam.data.rows | {"val": rows}
    now, kept = exam.score("val")[metric], read_npz(folder.answers("student"))
    changes = [np.abs(kept[key] - x).mean() for key, x in exam.kept_answers().items() if key == "val.confidence"]
    if abs(now - before) > max(SCORE_TOLERANCE, 1.5 / len(ids)) or max(changes, default=0) > SCORE_TOLERANCE:
        raise KdkitError(
            f"{folder.path}: the code that its recipe names has changed since training, and so have the student's "
            f"answers. It scored {metric} {before:.4f} on validation data, and now scores {now:.4f}. {ADVICE}"
        )


@torch.no_grad()
def _probe(model: Any, example: dict[str, list[Any]]) -> list[float]:
    """Some of its outputs for seeded inputs, or none if it does not take them."""
    batch = made_up_batch(example, PROBE_SAMPLES)
    for tensor in batch.inputs.values() if isinstance(batch.inputs, dict) else [batch.inputs]:
        if tensor.is_floating_point():
            tensor[::2] = 8 * tensor[::2] - 4  # for code that treats negative or large inputs apart
    try:
        with seeded(0):
            outputs = (
                model.eval().predict(batch.inputs) if isinstance(model, Architecture) else model.eval()(batch).logits
            )
    except Exception:  # a model may insist on inputs of a certain form
        return []
    return list(outputs.flatten(1)[:, :PROBE_VALUES].float().nan_to_num(0, 0, 0).flatten().tolist())
