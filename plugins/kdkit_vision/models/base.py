"""What the models that come from a library by name share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from pydantic import Field, create_model
from torch import Tensor

import kdkit


class LibraryModel(kdkit.Architecture):
    keeps_native_size = True

    class Options(kdkit.Options):
        model: str
        """Its name in the library."""
        pretrained: bool = True
        """Start from its published weights, unless there is a `checkpoint`. For a student the default is false."""
        args: dict[str, Any] = Field(default={})
        """Further arguments for the library, or for its configuration."""

    def __init__(self, options: Any, data: kdkit.DataSpec) -> None:
        with self.library_errors(options.model):
            super().__init__(options, data)

    @classmethod
    @cache
    def as_student(cls) -> Any:
        """The same, but untrained by default, and at the data's size rather than its own."""
        about = cls.Options.model_fields["pretrained"].description
        options = create_model("Options", __base__=cls.Options, pretrained=(bool, Field(False, description=about)))
        attributes = {"Options": options, "keeps_native_size": False, "__doc__": cls.__doc__}
        return type(cls.__name__, (cls,), attributes | {"__module__": cls.__module__})

    def expect(self, sides: Sequence[int], mean: Any, std: Any, bgr: bool = False, **geometry: Any) -> None:
        """For `build`: what its published weights were trained on. `geometry` has further keys of a rendering."""
        native = {"mean": list(mean), "std": list(std), "bgr": bgr}
        if self.keeps_native_size:
            native |= {"size": sides[0] if sides[0] == sides[1] else list(sides), **geometry}
        self.rendering = self.data.rendering_for(native)

    @abstractmethod
    def download(self) -> dict[str, Tensor]:
        """Its published weights. It sets `classes`, which is empty if they have no head."""

    def published_weights(self) -> dict[str, Tensor]:
        with self.library_errors(self.options.model):
            weights = self.download()
        # Whatever head it has been built with stands in for one that was never trained, and is never listened to.
        return weights if self.classes != [] else self.module.state_dict() | weights

    def forward(self, batch: kdkit.Batch) -> kdkit.Output:
        return super().forward(in_channels_last(batch))

    @classmethod
    @contextmanager
    def library_errors(cls, model: str) -> Iterator[None]:
        try:
            yield
        except kdkit.KdkitError:
            raise
        except Exception as error:  # a wrong name, argument or address, each in the library's own way
            cause = str(error).strip().partition("\n")[0]
            raise kdkit.KdkitError(f"{cls.name} cannot load '{model}': {type(error).__name__}: {cause}") from error


def in_channels_last(batch: kdkit.Batch) -> kdkit.Batch:
    """The memory order in which convolutions are quickest. Not for users' modules, whose `view` it would break."""
    if not torch.is_tensor(batch.inputs) or batch.inputs.dim() != 4:
        return batch
    return replace(batch, inputs=batch.inputs.contiguous(memory_format=torch.channels_last))
