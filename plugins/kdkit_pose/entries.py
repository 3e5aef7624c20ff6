"""Reads the entries of an annotation file, and names all their faults together."""

import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import kdkit

MOST_FAULTS_SHOWN = 50


def parse_json(content: bytes, origin: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise kdkit.KdkitError(f"{origin} is not valid JSON: {error}") from None


def refuse_any(faults: list[str], heading: str) -> None:
    if faults:
        raise kdkit.KdkitError("\n  ".join([heading, *faults[:MOST_FAULTS_SHOWN]]))


def read_each(entries: Iterable[Any], read: Callable[[int, Any], Any], origin: str) -> list[Any]:
    """`read` gives None for an entry that is rightly passed over."""
    found, faults = [], []
    for number, entry in enumerate(entries):
        try:
            found.append(read(number, entry))
        except (KeyError, ValueError, TypeError, AttributeError, IndexError) as error:
            name = f"id {entry['id']}" if isinstance(entry, dict) and "id" in entry else f"entry {number}"
            faults.append(f"{name}: " + (f"it lacks {error}" if isinstance(error, KeyError) else str(error)))
    refuse_any(faults, f"{origin} has {len(faults)} malformed entries:")
    return [item for item in found if item is not None]


def numbers_of(entry: Any, key: str, *shape: int) -> np.ndarray:
    values = np.array(entry[key], float)
    if values.size != np.prod(shape) or not np.isfinite(values).all():
        raise ValueError(f"`{key}` must be {np.prod(shape)} finite numbers, and is {values.size}: {entry[key]!s:.40}")
    return values.reshape(shape)


def box_of(entry: Any) -> list[float]:
    if (box := numbers_of(entry, "bbox", 4))[2:].min() < 0 or not box[2:].any():
        raise ValueError(f"`bbox` is [left, top, width, height], with a positive size, not {box.tolist()}")
    return list(box.tolist())
