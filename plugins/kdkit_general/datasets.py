"""Any torch dataset as a data source."""

import hashlib
import tempfile
from typing import Any

import numpy as np
import torch
from pydantic import Field

import kdkit
from kdkit_general.edge import prepared
from kdkit_general.identities import base_item, is_random, matched_by_id, random_items_identities
from kdkit_general.items import Arrays, Item, Reader, own_randomness

PARTS = {"train": "train", "val": "val", "test": "test", "unlabelled": "train"}
MOST_OF_FREE_DISK = 0.4


class TorchDataset(kdkit.DataSource):
    """Your own torch `Dataset`s, of any modality. An item is `(inputs, target)`, or a dict with both."""

    name = "dataset"

    class Options(kdkit.Options):
        train: kdkit.Factory
        """`package.module:function` or `file.py:function`, which gives the dataset."""
        val: kdkit.Factory | None = None
        test: kdkit.Factory | None = None
        unlabelled: kdkit.Factory | None = None
        """More training samples, which learn from the teachers alone."""
        args: dict[str, Any] = Field(default={})
        """Keyword arguments for each of those factories."""
        classes: list[str] | None = None
        """The outputs' names. By default the dataset's own `classes`, or numbers."""
        target: str | None = None
        """The target's key in a dict item. By default `label`, `labels`, `target`, `targets` or `y`."""
        prepare: kdkit.Factory | None = None
        """A NumPy function from an item's raw inputs to the model's. Its file is copied into each bundle."""

    def __init__(self, options: Any, workspace: kdkit.Workspace) -> None:
        super().__init__(options, workspace)
        if options.prepare and options.prepare.is_live:
            raise kdkit.KdkitError("data.prepare goes into bundles, so name it in a file of its own: file.py:function")
        prepare = options.prepare and options.prepare.resolve()
        readers = [Reader(self._open(part), part, options.target, prepare) for part in PARTS if getattr(options, part)]
        self._items = [(reader, index) for reader in readers for index in range(len(reader.dataset))]
        with own_randomness():
            ids, targets, digests = self._read_all(workspace)
            self.views = "random" if any(map(is_random, readers)) else "none"
            sources = matched_by_id(random_items_identities(readers), ids, targets) if self.views == "random" else None
        values, labelled, classes = kdkit.encode_targets(
            targets, workspace.task_kind, self._class_names(readers), "data"
        )
        splits = np.array([PARTS[reader.part] for reader, _ in self._items])
        self.spec = kdkit.DataSpec(classes)
        self.samples = kdkit.Samples(
            np.array(ids), values, splits, digests=digests, labelled=labelled, source_digests=sources
        )
        parts = (digests, values, labelled, splits, self.samples.ids, np.array(classes))
        self.contents = hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()

    def _open(self, part: str) -> Any:
        factory = getattr(self.options, part)
        dataset = factory.resolve()
        if isinstance(dataset, type) or (callable(dataset) and not hasattr(dataset, "__getitem__")):
            dataset = factory.call(**self.options.args)
        if isinstance(dataset, tuple) and len(dataset) == 2 and all(hasattr(part, "shape") for part in dataset):
            dataset = torch.utils.data.TensorDataset(*map(torch.as_tensor, dataset))
        if isinstance(dataset, torch.utils.data.IterableDataset) or not hasattr(dataset, "__getitem__"):
            advice = "; give its `.dataset`" if isinstance(dataset, torch.utils.data.DataLoader) else ""
            raise kdkit.KdkitError(
                f"data.{part} must have a length and be indexed, unlike {type(dataset).__name__}{advice}"
            )
        if not len(dataset):
            raise kdkit.KdkitError(f"data.{part} is empty")
        return dataset

    def _class_names(self, readers: list[Reader]) -> list[str] | None:
        own = {
            reader.part: names
            for reader in readers
            if reader.part != "unlabelled" and (names := _classes_of(reader.dataset))
        }
        if len({tuple(names) for names in own.values()}) > 1:
            lists = "; ".join(f"{part}: {kdkit.first_few(names)}" for part, names in own.items())
            raise kdkit.KdkitError(f"the datasets number their classes differently ({lists})")
        given, names = self.options.classes, next(iter(own.values()), None)
        if given and names and given != names and sorted(given) == sorted(names):
            raise kdkit.KdkitError(f"`classes` has another order than the dataset's own: {kdkit.first_few(names)}")
        return given or names

    def _read_all(self, workspace: kdkit.Workspace) -> tuple[list[str], list[Any], np.ndarray]:
        """Nothing says what a dataset reads, so every start reads it all, into a nameless file if that fits."""
        first = self._read(0).inputs
        self._record = np.dtype([(f"_{name}", array.dtype, array.shape) for name, array in first.items()])
        keeps = self._record.itemsize * len(self._items) <= MOST_OF_FREE_DISK * workspace.free_bytes
        ids, targets, digests = [], [], []
        with (
            tempfile.TemporaryFile(dir=workspace(lambda _: None).parent) as file,
            kdkit.track("Reading the dataset", len(self._items)) as advance,
        ):
            for row, (reader, index) in enumerate(self._items):
                item = self._read(row)
                content = self._packed(item.inputs, f"data.{reader.part}: item {index}").tobytes()
                file.write(content if keeps else b"")
                ids.append(item.id or f"{reader.part}/{index}")
                targets.append(item.target)
                digests.append(hashlib.sha256(content).digest()[:16])
                advance()
            file.flush()
            self._kept = np.asarray(np.memmap(file, self._record, "r")) if keeps else None
        return ids, targets, np.array(digests, "S16")

    def _read(self, row: int, view: int = 0) -> Item:
        reader, index = self._items[row]
        return reader.read(index, int(row) + view * len(self._items))

    def _packed(self, inputs: Arrays, culprit: str) -> np.ndarray:
        wanted = {
            name[1:]: (self._record[name].base.kind, self._record[name].shape) for name in self._record.names or ()
        }
        if (found := {name: (array.dtype.kind, array.shape) for name, array in inputs.items()}) != wanted:
            raise kdkit.KdkitError(
                f"{culprit} has {_described(found)}, but the first has {_described(wanted)}; pad or resize them alike"
            )
        if not all(np.isfinite(array).all() for array in inputs.values()):
            raise kdkit.KdkitError(f"{culprit} has inputs that are not finite")
        return np.array(tuple(inputs[name] for name in wanted), self._record)

    def inputs(self, rows: np.ndarray, draws: kdkit.Draws | None, device: torch.device) -> Any:
        fresh = draws is not None and self.views == "random"
        if self._kept is not None and not fresh:
            records = self._kept[rows]
        else:
            views = (draws.uniform("item") * 2**23).long().tolist() if draws and fresh else [0] * len(rows)
            with own_randomness():
                items = [self._read(row, view) for row, view in zip(rows, views, strict=True)]
            records = np.stack([self._packed(item.inputs, "data: an item") for item in items])
        tensors = {name[1:]: kdkit.to_device(records[name].copy(), device) for name in self._record.names or ()}
        return tensors.get("", tensors)

    def raw(self, row: int) -> Any:
        if self.options.prepare:
            with own_randomness():
                return self._read(row).raw
        inputs = self.inputs(np.array([row]), None, torch.device("cpu"))
        return {name: x[0].numpy() for name, x in inputs.items()} if isinstance(inputs, dict) else inputs[0].numpy()

    def edge(self) -> kdkit.Edge:
        if not (prepare := self.options.prepare):
            return kdkit.Edge(prepared, {"function": None})
        return kdkit.Edge(prepared, {"function": prepare.attribute}, {"own": prepare.module()})


def _classes_of(dataset: Any) -> list[str] | None:
    names = getattr(base_item(dataset, 0)[0], "classes", None)
    return [str(name) for name in names] if isinstance(names, list | tuple) else None


def _described(inputs: dict[str, Any]) -> str:
    kinds = {"f": "floats", "b": "booleans"}
    return ", ".join(
        f"{name} {kinds.get(kind, 'integers')} {list(shape)}".strip() for name, (kind, shape) in inputs.items()
    )
