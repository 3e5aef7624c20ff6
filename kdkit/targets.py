"""Turns labels as data has them into the array that a task learns from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kdkit.errors import KdkitError, first_few

MOST_CLASSES = 1_000_000


def encode_targets(
    targets: Sequence[Any], task_kind: str, classes: Sequence[str] | None, origin: str
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The array, which samples are labelled, and the outputs' names. None, or a negative class, is no label.

    For the task kinds `labels` and `quantities` a target is a vector; for any other, a class's name or number.
    Labels that are all -1 or +1 are two classes.
    """
    labelled = np.array([target is not None for target in targets], bool)
    if not (given := [target for target in targets if target is not None]):
        is_vector = task_kind in ("labels", "quantities")
        blank = np.zeros((len(targets), len(classes or ())), np.float32) if is_vector else np.zeros(len(targets), int)
        return blank, labelled, list(classes or [])
    try:
        values = np.array(given).reshape(len(given), -1)
    except ValueError:
        raise KdkitError(f"{origin}: its targets are not all of one shape") from None
    if classes and len(set(classes)) < len(classes):
        raise KdkitError(f"{origin}: its classes must have different names")
    if task_kind in ("labels", "quantities"):
        values, names = _vectors(values, task_kind, classes, origin)
    else:
        values, names = _class_numbers(values, classes, origin)
    encoded = np.zeros((len(targets), *values.shape[1:]), values.dtype)
    encoded[labelled] = values
    if encoded.ndim == 1:
        labelled &= encoded >= 0
    return encoded.clip(0) if encoded.ndim == 1 else encoded, labelled, names


def _vectors(values: np.ndarray, kind: str, names: Sequence[str] | None, origin: str) -> tuple[np.ndarray, list[str]]:
    if values.dtype.kind not in "fiub" or not np.isfinite(values).all():
        raise KdkitError(f"{origin}: this task needs finite numbers as targets, and has {first_few(values[0], 3)}")
    if kind == "labels" and np.isin(values, (-1, 1)).all():
        values = values > 0
    if kind == "labels" and (values.min() < 0 or values.max() > 1):
        raise KdkitError(
            f"{origin}: a multilabel target has a 0 or 1 for each label, not {values.min()} to {values.max()}"
        )
    if names and len(names) != values.shape[1]:
        raise KdkitError(f"{origin} names {len(names)} outputs, but a target has {values.shape[1]}")
    return values.astype(np.float32), list(names or map(str, range(values.shape[1])))


def _class_numbers(values: np.ndarray, names: Sequence[str] | None, origin: str) -> tuple[np.ndarray, list[str]]:
    if (
        values.dtype.kind in "fiub"
        and values.shape[1] > 1
        and np.isin(values, (0, 1)).all()
        and (values.sum(1) == 1).all()
    ):
        names, values = names or list(map(str, range(values.shape[1]))), values.argmax(1)[:, None]
    if (
        values.shape[1] != 1
        or values.dtype.kind not in "fiubU"
        or (values.dtype.kind == "f" and (values % 1 != 0).any())
    ):
        raise KdkitError(f"{origin}: its targets are not single classes; set `task` to multilabel or regression")
    values = values[:, 0]
    if values.dtype.kind == "U":
        found, inverse = np.unique(values, return_inverse=True)
        names = names or in_natural_order(found.tolist())
        numbers = {name: number for number, name in enumerate(names)}
        if unknown := [name for name in found.tolist() if name not in numbers]:
            raise KdkitError(f"{origin} has labels that are not among its classes: {first_few(unknown)}")
        return np.array([numbers[name] for name in found.tolist()])[inverse], list(names)
    found = np.unique(values).tolist()
    if (found == [-1, 1] and len(names or found) == 2) or (found == [-1, 0, 1] and len(names or ()) == 3):
        return np.searchsorted(found, values), list(names or ("-1", "1"))
    if (largest := int(values.max())) >= (len(names) if names else MOST_CLASSES):
        raise KdkitError(
            f"{origin} has the class number {largest}, but {len(names or ()) or MOST_CLASSES:,} classes at most"
        )
    return values.astype(np.int64), list(names or map(str, range(largest + 1)))


def in_natural_order(names: Sequence[str]) -> list[str]:
    """Alphabetical, as torchvision's `ImageFolder` has it, unless all are numbers."""
    return sorted(names, key=int) if all(name.isdecimal() for name in names) else sorted(names)
