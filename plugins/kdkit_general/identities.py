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
    bases, keys = [_base_item(reader.dataset, 0)[0] for reader in readers], []
    with kdkit.track("Identifying random items", sum(len(reader.dataset) for reader in readers)) as advance:
        for reader, base in zip(readers, bases, strict=True):
            place = f"{[other is base for other in bases].index(True)} {len(base)}"
            follows_seed = _follows_seed(reader)
            for index in range(len(reader.dataset)):
                if file := _file_of(base, position := _base_item(reader.dataset, index)[1]):
                    key = file.read_bytes()
                elif follows_seed:
                    key = _contents(reader, index)
                else:
                    item = reader.read(index, 0)
                    key = f"{item.id or (place, position)} {item.target}".encode()
                keys.append(hashlib.sha256(key).digest()[:16])
                advance()
    return np.array(keys, "S16")


def _base_item(dataset: Any, index: int) -> tuple[Any, int]:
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


def _contents(reader: Reader, index: int) -> bytes:
    return b"".join(array.tobytes() for array in reader.read(index, 0).inputs.values())


def _follows_seed(reader: Reader) -> bool:
    """False if it draws from a generator of its own, or from the clock."""
    indices = np.linspace(0, len(reader.dataset) - 1, _ITEMS_PROBED).astype(int).tolist()
    return all(_contents(reader, index) == _contents(reader, index) for index in indices)
