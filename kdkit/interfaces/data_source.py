"""The `DataSource` interface: samples, their views, and how a device prepares them."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch

from kdkit.interfaces.component import Component, Edge, Options
from kdkit.interfaces.values import Batch, DataSpec
from kdkit.maths.draws import Draws
from kdkit.maths.transfer import to_device


@dataclass(frozen=True)
class Workspace:
    """What a run lends its data source."""

    obtain: Callable[[Callable[[Path], None], str | None], Path]
    free_bytes: int
    task_kind: str = "classes"
    """What the targets are for, where a file alone cannot say whether 3 is a class or a quantity."""
    views_per_sample: int = 1
    """More than 1 if the task compares views, and so needs ones that differ widely."""

    def __call__(self, fill: Callable[[Path], None], contents: str | None = None) -> Path:
        """This data's folder in the store, after `fill(folder)` if there is none yet. See `DataSource.contents`."""
        return self.obtain(fill, contents)


@dataclass(frozen=True)
class Samples:
    """One value a sample in each array. A sample's position is its row."""

    ids: np.ndarray
    targets: np.ndarray
    splits: np.ndarray
    """`train`, `val` or `test`; or `none`, for a sample that is left out."""
    groups: np.ndarray | None = None
    """Samples of one group, such as a signer, stay together when validation data is cut. -1 is unknown."""
    digests: np.ndarray | None = None
    """Equal for samples with equal contents, so that held-out copies of training samples are not scored."""
    labelled: np.ndarray | None = None
    """False where the target is a placeholder, and the sample learns from teachers alone. By default all have one."""
    group_names: np.ndarray | None = None
    """Each sample's group by name, which decides its split and is shown in the report. By default its number."""
    source_digests: np.ndarray | None = None
    """Like `digests`, but of what is in the sample's file, before any option changes it. They decide its split."""
    test_repeats_val: bool = False
    """True if the test split is the validation data on purpose, as with a detector's boxes in the same pictures."""

    @cached_property
    def has_label(self) -> np.ndarray:
        return np.ones(len(self.ids), bool) if self.labelled is None else self.labelled

    @property
    def contents(self) -> np.ndarray:
        return self.ids.astype(str) if self.digests is None else self.digests

    @cached_property
    def identities(self) -> np.ndarray:
        """16 bytes for each sample, which stay when other samples come and go, or when it is renamed."""
        keys = self.contents if self.source_digests is None else self.source_digests
        if keys.dtype == "S16":
            return keys
        return np.array([hashlib.sha256(repr(key).encode()).digest()[:16] for key in keys.tolist()], "S16")

    @cached_property
    def group_labels(self) -> np.ndarray:
        """Each sample's group as text, which is empty where it is unknown."""
        if self.groups is None:
            return np.full(len(self.ids), "")
        return np.where(self.groups < 0, "", self.groups.astype(str) if self.group_names is None else self.group_names)

    def equal_any(self, chosen: np.ndarray) -> np.ndarray:
        """For each sample: whether it is one of the chosen ones, or a copy of one."""
        return np.isin(self.identities, self.identities[chosen]) | np.isin(self.contents, self.contents[chosen])


class DataSource(Component, ABC):
    """Its constructor reads and checks the data, and sets `spec` and `samples`."""

    default_task: ClassVar[str] = "classification"
    synthetic: bool = False
    """Results on made-up data are labelled as such."""
    test_share: ClassVar[float] = 0.0
    """How much of the training data is held out for testing by default, if there is no test split."""
    group_noun: ClassVar[str] = "group"
    """What `Samples.groups` tells apart."""
    view_options: ClassVar[tuple[str, ...]] = ()
    """Options that do not affect what it puts in its workspace, so that changing them makes no second copy."""
    time_axis: ClassVar[int | None] = None
    """The axis of a batch of inputs whose length a deployment may leave open."""
    open_frames: ClassVar[tuple[int, int] | None] = None
    """If `prepare` keeps a sample's own length: the least and the most. `inputs` then pads samples at the end of that
    axis, and models must give the same outputs for a sample's own part however far it is padded."""

    disturbances: ClassVar[Mapping[str, tuple[str, Sequence[float]]]] = {}
    """For measuring robustness: what can go wrong with an input, by name, with its unit and the levels to try."""
    Rendering: ClassVar[Any] = Options
    """The keys of `spec.rendering`, which a model's `input` block may change."""

    spec: DataSpec
    samples: Samples
    views: Literal["seeded", "none", "random"] = "seeded"
    """`none` if every view is the plain sample, so that one is stored; `random` if teachers must run live."""
    contents: str | None = None
    """A digest of what it reads beyond the files that its options name, such as those that a table lists."""
    training_rows: np.ndarray
    """Set by kdkit once validation data is cut: the rows that a view may blend in."""
    disturbance: tuple[str, float] | None = None
    """Set by kdkit, on a shallow copy: the name and level of what `inputs` is to do to plain samples."""
    rendering: Any = None
    """Set by kdkit, on a shallow copy for each model: its `Rendering`, which `inputs` and `edge` must follow."""

    def __init__(self, options: Any, workspace: Workspace) -> None:
        super().__init__(options)

    @abstractmethod
    def inputs(self, rows: np.ndarray, draws: Draws | None, device: torch.device) -> Any:
        """Model inputs for these rows: views made from `draws` alone or, without draws, what `prepare` gives."""

    @abstractmethod
    def raw(self, row: int) -> Any:
        """A sample as an application would hand it to a bundle: an array, or a dict of arrays."""

    @abstractmethod
    def edge(self) -> Edge:
        """A module with `Preparer(settings)`, which has `prepare(raw) -> inputs, context` and `read(path)`.

        If it sets `takes_images = True`, the bundle decodes image files for it.
        """

    def batch(self, rows: np.ndarray, draws: Draws | None, device: torch.device) -> Batch:
        """Override this where a view changes the target, or where there are lengths or contexts."""
        return self.batch_with(self.inputs(rows, draws, device), rows, device)

    def batch_with(self, inputs: Any, rows: np.ndarray, device: torch.device) -> Batch:
        return Batch(
            inputs=inputs,
            ids=self.samples.ids[rows].tolist(),
            target=to_device(self.samples.targets[rows], device),
            labelled=to_device(self.samples.has_label[rows], device),
        )

    def synthetic_raw(self, generator: np.random.Generator) -> Any:
        """A made-up sample in the form of `raw`, for a bundle's `check` and `bench`. It shows nothing of a real one.

        Without it, the bundle holds made-up inputs of the network, and those commands leave the `Preparer` out.
        """
        return None

    def fitted_options(self) -> dict[str, Any]:
        """The values that it worked out from the data for options left at `auto`. A finished run keeps to them."""
        return {}

    def caveats(self, rows: dict[str, np.ndarray]) -> list[str]:
        """What whoever reads a score on these splits should know."""
        if (groups := self.samples.groups) is None:
            return []
        trained = np.setdiff1d(groups[rows["train"]], [-1])
        seen = {split: np.isin(groups[rows[split]], trained).mean() for split in ("val", "test") if len(rows[split])}
        shares = " and ".join(f"{share:.0%} of {split}" for split, share in seen.items() if share)
        return (
            [f"{shares} is from a {self.group_noun} that is also trained on, so scores may be inflated."]
            if shares
            else []
        )

    def differences(self, trained_on: DataSpec) -> list[str]:
        """Warnings for using a model from that data on this, beyond the `details` that must be equal."""
        return []

    @classmethod
    def recipe_for(cls, path: Path) -> dict[str, Any] | None:
        """For `kdkit new recipe`: a starting recipe for this data, or a `KdkitError` that says why it is not its kind.

        One that has found labels sets `baseline`.
        """
        return None
