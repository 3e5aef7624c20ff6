"""Tells which items of a dataset with random transforms are the same sample, in any split and at any later start."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Subset

import kdkit
from kdkit_general.items import Reader

_ITEMS_PROBED = 64


def random_items_identities(readers: list[Reader]) -> np.ndarray:
    """16 bytes an item. They come from its file, from its contents under one fixed seed, or else from its place."""
    bases, keys = [base_item(reader.dataset, 0)[0] for reader in readers], []
    with kdkit.track("Identifying random items", sum(len(reader.dataset) for reader in readers)) as advance:
        for reader, base in zip(readers, bases, strict=True):
            place = f"{[other is base for other in bases].index(True)} {len(base)}"
            follows_seed = not is_random(reader, same_seed=True)
            for index in range(len(reader.dataset)):
                if file := _file_of(base, position := base_item(reader.dataset, index)[1]):
                    key = file.read_bytes()
                elif follows_seed:
                    key = b"".join(array.tobytes() for array in reader.read(index, 0).inputs.values())
                else:
                    item = reader.read(index, 0)
                    key = f"{item.id or (place, position)} {item.target}".encode()
                keys.append(hashlib.sha256(key).digest()[:16])
                advance()
    return np.array(keys, "S16")


def base_item(dataset: Any, index: int) -> tuple[Any, int]:
    while isinstance(dataset, Subset):
        dataset, index = dataset.dataset, int(dataset.indices[index])
    return dataset, index


def _file_of(dataset: Any, index: int) -> Path | None:
    """As torchvision's `ImageFolder` and `DatasetFolder` list it."""
    if hasattr(dataset, "loader") and isinstance(listed := getattr(dataset, "samples", None), list):
        match listed[index]:
            case (str(file), _) if os.path.isfile(file):
                return Path(file)
    return None


def is_random(reader: Reader, same_seed: bool = False) -> bool:
    """Whether two reads of an item differ. With `same_seed`, only a generator of its own or the clock can do that."""
    for index in np.unique(np.linspace(0, len(reader.dataset) - 1, _ITEMS_PROBED).astype(int)).tolist():
        one, other = reader.read(index, 2 * index), reader.read(index, 2 * index + (not same_seed))
        if not np.array_equal(one.target, other.target) and repr(one.target) != repr(other.target):  # as for NaN
            raise kdkit.KdkitError(f"data.{reader.part}: the target of item {index} is random, which it must not be")
        if not all(np.array_equal(array, other.inputs[name]) for name, array in one.inputs.items()):
            return True
    return False


def matched_by_id(identities: np.ndarray, ids: list[str], targets: list[Any]) -> np.ndarray:
    """Items with one `id` are one sample, unless their targets show that each split counts its ids afresh."""
    first: dict[str, int] = {}
    originals = [first.setdefault(name, row) for row, name in enumerate(ids)]
    pairs = [(str(targets[row]), str(targets[original])) for row, original in enumerate(originals) if row != original]
    is_plain = all(one == other for one, other in pairs) and len(set(pairs)) > 1
    return identities[originals] if is_plain else identities
