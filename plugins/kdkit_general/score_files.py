"""Reads files of scores by sample id."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

import kdkit

ID_COLUMNS = ("id", "ids", *kdkit.FILE_COLUMNS)
# As `plain_name` spells them.
_NOT_SCORES = re.compile(
    r"(true|gt|pred(icted)?|y)?(labels?|targets?|class|true|pred(iction)?s?|predicted)(id|idx|index|name)?|y|gt|"
    r"split|fold|correct|conf(idence)?|loss|entropy|(arg)?max(prob)?|top1|sum|total|index|idx|row|unnamed:\d+(\.\d+)?|"
)
_PREDICTED = re.compile(r"y?(p|prob(a|s|ability)?|pred(s|icted|ictions?)?|hat|scores?|logits?|output)")

type Scores = tuple[list[str], np.ndarray, list[str] | None]
"""Ids, [samples, classes], and the classes' names if the file has them."""


def read_scores(path: Path, model: str | None, wanted: Sequence[str]) -> Scores:
    """`wanted` are the data's classes."""
    if (suffix := path.suffix.lower()) in (".pkl", ".pickle", ".npy", ".pt", ".pth", ".json", ".xlsx", ".parquet"):
        raise kdkit.KdkitError(
            f"{path}: scores must be an .npz or a table (.csv or .tsv). "
            "From a dict by id: np.savez('scores.npz', ids=list(scores), scores=list(scores.values()))"
        )
    ids, scores, classes = _from_npz(path, model) if suffix == ".npz" else _from_table(path, wanted)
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


def _from_table(path: Path, wanted: Sequence[str]) -> Scores:
    table = kdkit.read_table(path.read_bytes(), str(path), ID_COLUMNS)
    if (id_column := table.find(ID_COLUMNS)) is None:
        raise kdkit.KdkitError(f"{path} needs a header with a column `id`, and a column for each class")
    if all(map(str.isdecimal, table.column(id_column))):  # beside a column of files, these only count the rows
        id_column = next(column for column in (table.find(kdkit.FILE_COLUMNS), id_column) if column is not None)
    classes, others = set(map(kdkit.plain_name, wanted)), set(map(kdkit.plain_name, ID_COLUMNS))
    plain = {column: kdkit.plain_name(name) for column, name in enumerate(table.header) if column != id_column}
    if len(classes) == 1 and len(own := [c for c, name in plain.items() if _PREDICTED.fullmatch(name)]) == 1:
        return table.column(id_column), table.numbers(own), None  # a column with the output's own name is the truth
    candidates = {
        column: table.header[column]
        for column, name in plain.items()
        if name in classes or not (name in others or _NOT_SCORES.fullmatch(name))
    }
    named = _named_for({column: table.header[column] for column in plain}, wanted, table.origin)
    own = [column for column, name in named.items() if kdkit.plain_name(name) in classes]
    if own:
        columns = sorted(own + _other_classes(table, own, [c for c in named if c in candidates and c not in own]))
        return table.column(id_column), table.numbers(columns), [named[column] for column in columns]
    if not candidates:
        raise kdkit.KdkitError(f"{path} has no column of scores; it has {kdkit.first_few(table.header)}")
    return table.column(id_column), table.numbers(list(candidates)), _unless_positions(list(candidates.values()))


def _named_for(columns: dict[int, str], wanted: Sequence[str], origin: str) -> dict[int, str]:
    """The columns that name every class, as `cat` or, say, `prob_cat` do, with their like. Empty if there are none."""
    plain = {column: kdkit.plain_name(name) for column, name in columns.items()}
    classes, found = list(map(kdkit.plain_name, wanted)), {}
    for name in plain.values() if classes else ():
        before, is_there, after = name.rpartition(classes[0])
        is_whole = is_there and not re.search(r"[\d-]$", before) and not after[:1].isdecimal()
        if is_whole and {before + c + after for c in classes} <= set(plain.values()):
            alike = (c for c, other in plain.items() if other.startswith(before) and other.endswith(after))
            found[before + after] = {c: plain[c].removeprefix(before).removesuffix(after) for c in alike}
    # Beside predictions, a table often has the true labels under the classes' bare names.
    scores = [affix for affix in found if _PREDICTED.fullmatch(affix)]
    if len(scores := scores or [affix for affix in found if not _NOT_SCORES.fullmatch(affix) or not affix]) > 1:
        sets = kdkit.first_few(affix or "bare names" for affix in scores)
        raise kdkit.KdkitError(f"{origin} has several sets of scores ({sets}); keep one")
    return {} if not scores else found[scores[0]] if scores[0] else columns


def _other_classes(table: kdkit.Table, own: list[int], rest: list[int]) -> list[int]:
    """Those of the `rest` that hold scores like `own`, for classes that the data lacks."""
    scores = table.numbers(own)
    if kdkit.are_distributions(torch.from_numpy(scores)).float().mean() > 0.5:
        return []
    are_fractions, kept = scores.min() >= 0 and scores.max() <= 1, []
    for column in rest:
        if all(re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", cell, re.IGNORECASE) for cell in table.column(column)):
            values = table.numbers([column])
            kept += [column] * bool(not are_fractions or (values.min() >= 0 and values.max() <= 1))
    return kept


def _unless_positions(names: list[str]) -> list[str] | None:
    """None for names such as `logit_0`, `logit_1`, which only count the columns."""
    stem = names[0].rstrip("0123456789")
    return None if [name.removeprefix(stem) for name in names] == list(map(str, range(len(names)))) else names
