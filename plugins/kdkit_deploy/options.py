"""Options that several deployers share."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

import kdkit


class ShapeOptions(kdkit.Options):
    max_batch: Annotated[int, Field(ge=1, le=1024)] = 1
    """Above 1, the batch size is dynamic, up to this."""
    frames: tuple[PositiveInt, PositiveInt] | None = None
    """[least, most], for a dynamic frame count. Sentences have one by default."""

    @model_validator(mode="after")
    def _frames_ascend(self) -> Self:
        if self.frames and self.frames[0] >= self.frames[1]:
            raise ValueError("`frames` is [least, most]")
        return self

    def frame_range(self, export: kdkit.Export) -> tuple[int, int] | None:
        return self.frames or export.open_frames


class CpuOptions(kdkit.Options):
    threads: PositiveInt = 1
    """For inference, here and on the device."""


class Int8Options(kdkit.Options):
    precision: Literal["fp32", "int8"] = "fp32"
    calibration_samples: PositiveInt = 300
    """For INT8: how many training samples set the ranges."""


def python_package(module: str, title: str, before_import: str = "") -> kdkit.Requirement:
    probe = f"import os; {before_import}\nimport {module}; print({module}.__version__)"
    return kdkit.Requirement(title, probe, f"python3 -m pip install {module}")
