"""What every component has: a name and checked options."""

from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """The recipe keys of one component. A `Path` among them must exist, and is fingerprinted by its contents."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Component:
    """Something that a recipe selects with `use: <name>`."""

    name: ClassVar[str]
    Options: ClassVar[Any] = Options

    def __init__(self, options: Any = None) -> None:
        super().__init__()
        self.options = self.Options() if options is None else options

    @classmethod
    def also_reads(cls, options: Any) -> list[Path]:
        """Files that its options name without being `Path`s. They are fingerprinted too."""
        return []

    @classmethod
    def former_defaults(cls, block: dict[str, Any]) -> dict[str, Any]:
        """For a run that was saved before an option existed: the value with which it behaves as it did then."""
        return {}


@dataclass(frozen=True)
class Edge:
    """The part of a component that runs on the device, where it is copied verbatim.

    `code` is a module or a package, which uses relative imports only and, to reach a Jetson Nano,
    runs on Python 3.6 with NumPy 1.13. `settings` reach its class through the manifest, so they are JSON values.
    """

    code: ModuleType
    settings: dict[str, Any] = field(default_factory=dict)
    guests: dict[str, ModuleType] = field(default_factory=dict)
    """The user's own modules, which are copied into the package `code` under these names."""

    @property
    def source(self) -> Path:
        path = Path(str(self.code.__file__))
        return path.parent if path.name == "__init__.py" else path
