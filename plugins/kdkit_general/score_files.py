"""Reads files of scores by sample id."""

from collections import Counter
from pathlib import Path

import numpy as np

import kdkit

ID_COLUMNS = ("id", "ids", "sample", "sample_id", "file", "filename", "path", "name", "image", "video")
_NOT_SCORES = ("label", "target", "split")

type Scores = tuple[list[str], np.ndarray, list[str] | None]
"""Ids, [samples, classes], and the classes' names if the file has them."""


def read_scores(path: Path, model: str | None) -> Scores:
    ids, scores, classes = _from_npz(path, model) if path.suffix.lower() == ".npz" else _from_table(path)
    if scores.ndim != 2 or len(scores) != len(ids) or not scores.size:
        raise kdkit.KdkitError(f"{path} has {len(ids)} ids, but scores of shape {list(scores.shape)}")
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise kdkit.KdkitError(f"{path} has several rows for {kdkit.first_few(repeated)}")
    if spoilt := [ids[row] for row in np.flatnonzero(~np.isfinite(scores).all(1))]:
        raise kdkit.KdkitError(f"{path} has scores that are not finite for {kdkit.first_few(spoilt)}")
    return ids, scores, classes


def _from_npz(path: Path, model: str | None) -> Scores:
    arrays = kdkit.read_npz(path)
    key = next((key for key in ("scores", "logits", "probabilities") if key in arrays), None)
    if key is None or "ids" not in arrays or arrays[key].dtype.kind not in "fiu":
        raise kdkit.KdkitError(f"{path} needs `ids`, and numbers as `scores`; it has {kdkit.first_few(arrays)}")
    scores = arrays[key]
    if scores.ndim == 3:
        models = arrays.get("teachers", np.arange(len(scores))).astype(str).tolist()
        if model not in models:
            raise kdkit.KdkitError(f"{path} holds several models' scores; set `model`: {kdkit.suggest(model, models)}")
        scores = scores[models.index(model)]
    classes = arrays["classes"].astype(str).tolist() if "classes" in arrays else None
    scores = scores[:, None] if scores.ndim == 1 else scores
    return arrays["ids"].astype(str).ravel().tolist(), scores.astype(np.float32), classes


def _from_table(path: Path) -> Scores:
    table = kdkit.read_table(path.read_bytes(), str(path), ID_COLUMNS)
    if (id_column := table.find(ID_COLUMNS)) is None:
        raise kdkit.KdkitError(f"{path} needs a header with a column `id`, and a column for each class")
    others = {id_column, *(table.find([name]) for name in _NOT_SCORES)}
    columns = [column for column, name in enumerate(table.header) if column not in others and name]
    names = [table.header[column] for column in columns]
    numbered = all(name.rstrip("0123456789") == names[0].rstrip("0123456789") for name in names)
    in_order = numbered and [name.removeprefix(names[0][:-1]) for name in names] == list(map(str, range(len(names))))
    return table.column(id_column), table.numbers(columns), None if in_order else names
