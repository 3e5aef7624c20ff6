"""What the two students share: sizes, and inputs richer than bare positions."""

from typing import Literal

from pydantic import Field

import kdkit
from kdkit_skeleton.models.base import Dropout, StreamNames, Width


class StudentOptions(kdkit.Options):
    size: Literal["m", "s"] = "m"
    """0.48 M or 0.072 M parameters, at 226 classes on `sign27`."""
    width: Width = 1.0
    """Multiplies the size's channels."""
    streams: StreamNames = Field(default=["joint", "local", "joint_motion"])
    """The inputs, side by side as channels."""
    dropout: Dropout = 0.1
    """On the pooled features."""
