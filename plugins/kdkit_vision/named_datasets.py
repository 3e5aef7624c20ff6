"""torchvision's datasets."""

import hashlib
import inspect
from typing import Any

import numpy as np
from pydantic import Field

import kdkit
from kdkit_vision.listing import Listing
from kdkit_vision.source import ImageSource

_SPLIT_NAMES = {"train": ("train", "trainval"), "val": ("val", "valid"), "test": ("test",)}


class TorchvisionDataset(ImageSource):
    """A classification set of torchvision's, such as CIFAR100, STL10, Food101 or ImageNet, with its own splits."""

    name = "torchvision"

    class Options(ImageSource.Options):
        dataset: str
        """Its class's name."""
        root: str = "data"
        """The folder that torchvision keeps it in."""
        download: bool = False
        unlabelled: bool = False
        """Also train on its `unlabeled` split, which STL10 has."""
        args: dict[str, Any] = Field(default={})
        """Further arguments for the class."""

    def list_images(self, task_kind: str) -> Listing:
        sets = self._open_all()
        rows = [(part, index) for part, dataset in sets.items() for index in range(len(dataset))]
        targets = [None if part == "unlabelled" else label for part in sets for label in _labels_of(sets[part])]
        names = getattr(sets["train"], "wnids", None) or getattr(sets["train"], "classes", None)

        def read(row: int) -> np.ndarray:
            return np.asarray(sets[rows[row][0]][rows[row][1]][0].convert("RGB"))

        # Sets that are not loose files are checked against published sums, so a sample tells two of them apart.
        listed = (getattr(s, "samples", None) or getattr(s, "_image_files", []) for s in sets.values())
        files = [entry[0] if isinstance(entry, tuple) else entry for entries in listed for entry in entries]
        loose = kdkit.files_digest({str(number): file for number, file in enumerate(files)})
        sampled = (read(row).tobytes() for row in np.linspace(0, len(rows) - 1, 32).astype(int))
        return Listing(
            f"torchvision's {self.options.dataset}",
            [f"{part}/{index}" for part, index in rows],
            targets,
            ["train" if part == "unlabelled" else part for part, _ in rows],
            read,
            names and list(map(str, names)),
            contents=hashlib.sha256(repr([loose, targets]).encode() + b"".join(sampled)).hexdigest(),
        )

    def _open_all(self) -> dict[str, Any]:
        datasets, options = kdkit.import_extra("torchvision.datasets", "vision"), self.options
        known = {name.lower(): getattr(datasets, name) for name in datasets.__all__ if name[0].isupper()}
        if (kind := known.get(options.dataset.lower())) is None:
            raise kdkit.KdkitError(
                f"torchvision has no dataset '{options.dataset}'; {kdkit.nearest(options.dataset.lower(), known)}"
            )
        takes = {name for base in kind.__mro__ for name in inspect.signature(base.__init__).parameters}
        common = {"root": options.root} | ({"download": True} if options.download else {}) | options.args
        if "train" in takes:
            choices: dict[str, list[dict[str, Any]]] = {"train": [{"train": True}], "test": [{"train": False}]}
        elif "split" in takes:
            choices = {split: [{"split": name} for name in names] for split, names in _SPLIT_NAMES.items()}
        else:
            choices = {"train": [{}]}
        if options.unlabelled:
            choices["unlabelled"] = [{"split": "unlabeled"}]
        sets = {part: self._open(kind, [common | way for way in ways]) for part, ways in choices.items()}
        if sets["train"] is None or (options.unlabelled and sets["unlabelled"] is None):
            raise kdkit.KdkitError(f"torchvision's {options.dataset} lacks a train or an unlabeled split")
        return {part: dataset for part, dataset in sets.items() if dataset is not None}

    def _open(self, kind: Any, ways: list[dict[str, Any]]) -> Any:
        """None if it has no such split."""
        for arguments in ways:
            try:
                return kind(**arguments)
            except Exception as error:
                if not (isinstance(error, ValueError) and "argument split" in str(error)):
                    advice = "" if self.options.download else " (in a recipe: data.download=true)"
                    raise kdkit.KdkitError(f"{kind.__name__} in {self.options.root}: {error}{advice}") from error
        return None


def _labels_of(dataset: Any) -> list[Any]:
    """Without decoding the images, where the set allows."""
    for attribute in ("targets", "labels", "_labels"):
        if (labels := getattr(dataset, attribute, None)) is not None and len(labels) == len(dataset):
            return list(np.asarray(labels).tolist())
    return [np.asarray(dataset[index][1]).tolist() for index in range(len(dataset))]
