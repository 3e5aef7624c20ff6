"""The `Deployer` interface: a student in a runtime's own format, and the code that runs it there."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from kdkit.interfaces.component import Component, Edge

if TYPE_CHECKING:
    from kdkit.deployment.export import Export


@dataclass(frozen=True)
class Requirement:
    """Something that the device must have. `doctor` reports it, and it decides whether a bundle is run here."""

    what: str
    probe: str
    """Python code that prints what it found, or fails."""
    fix: str
    """The commands that install it."""


@dataclass(frozen=True)
class Conversion:
    model: str
    """The name of the file that holds the weights."""
    backend: Edge
    """A module with `Backend(folder, manifest)`, which has `infer(inputs) -> array` and `describe() -> str`."""
    requires: Sequence[Requirement] = ()
    precision: Literal["fp32", "fp16", "int8"] = "fp32"
    max_batch: int = 1
    frames: tuple[int, int] | None = None
    """The least and most that the model takes along the data's time axis, if that is not fixed."""
    details: dict[str, Any] = field(default_factory=dict)
    """JSON values for the manifest and the run's result."""
    notes: Sequence[str] = ()
    """What the user should know; shown after the run and by `doctor`."""
    readme: str = ""


class Deployer(Component, ABC):
    """kdkit adds the manifest, samples and runner, loads the bundle back, and checks it against PyTorch."""

    @abstractmethod
    def convert(self, export: Export, folder: Path) -> Conversion:
        """Writes the model's files into `folder`. Raise `KdkitError` for what the target cannot run."""

    def stand_in(self, folder: Path, conversion: Conversion) -> Any:
        """A backend that imitates the target, if there is one, for checking where the requirements are not met."""
        return None
