"""What every component has: a name and checked options."""

import importlib
from dataclasses import dataclass
from pathlib import Path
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


@dataclass(frozen=True)
class Edge:
    """The part of a component that runs on the device, where it is copied verbatim.

    `module` names a package or module that uses relative imports and runs on Python 3.6 with NumPy 1.13.
    `settings` go to its class through the manifest, so they must be JSON values.
    """

    module: str
    settings: dict[str, Any]

    @property
    def source(self) -> Path:
        file = Path(str(importlib.import_module(self.module).__file__))
        return file.parent if file.name == "__init__.py" else file
