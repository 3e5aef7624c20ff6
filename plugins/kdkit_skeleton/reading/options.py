"""What a user can say about their files."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, field_validator

import kdkit
from kdkit_skeleton.edge.formats import Hints


def _packed_within(path: Path) -> Path:
    """So that the file is fingerprinted, rather than all that lies beside it."""
    if not (packed := path / "clips.npz").is_file():
        return path
    if others := sorted(f.name for f in path.glob("[!.]*") if f != packed and f.suffix.lower() != ".md"):
        kdkit.warn_once(f"Only {packed} is read. Left out beside it: {len(others)} ({kdkit.first_few(others)}).")
    return packed


def _one_group(pattern: str) -> str:
    try:
        if re.compile(pattern).groups != 1:
            raise ValueError(r"needs one group in brackets, as in signer(\d+)")
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


class FileOptions(kdkit.Options):
    path: Annotated[Path, AfterValidator(_packed_within)]
    """A folder, a tar or a zip of clips; a table that lists them; or one file that holds them all."""
    labels: Path | list[Path] | None = None
    """The label files. By default those that are found among the clips."""
    class_names: Path | None = None
    """The names of numbered classes. By default a list that is found among the clips."""
    file_column: str | None = None
    """The label tables' column of clips. By default it is found by its name, such as `file` or `video`."""
    label_column: str | None = None
    """The label tables' column of labels. By default it is found by its name, such as `label` or `gloss`."""
    protocol: Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)] | None = None
    """Which of a pyskl file's ways to split its clips is used, such as `xsub`, or `1` for `train1` and `test1`."""
    signer_pattern: Annotated[str, AfterValidator(_one_group)] | None = None
    r"""Finds the signer in a clip's path, where the labels name none. By default `signer[_-]?(\d+)`."""
    label_pattern: Annotated[str, AfterValidator(_one_group)] | None = None
    """Finds the class in a clip's path, where there is no label file. By default it is the folder that it lies in."""
    joints: list[str | Annotated[int, Field(ge=1, le=10_000)]] | None = None
    """A bare array's points in order: joints' names, numbers of points to pass over, and parts such as `pose`,
    `face`, `left_hand` and `right_hand`. By default the order is found from the body."""
    channels: list[Literal["x", "y", "z", "confidence"]] | None = None
    """A bare array's channels. By default a third is confidence if it lies from 0 to 2, and otherwise depth."""
    aspect: PositiveFloat | None = None
    """The frame's width over its height, for clips in fractions of it that do not say."""
    fps: PositiveFloat | None = None
    """The frames a second of clips that do not say, for sentences and for streaming. By default 30."""
    skip_bad: bool = False
    """List the clips that cannot be used and go on without them, rather than stop."""

    @field_validator("channels")
    @classmethod
    def _has_x_and_y(cls, channels: list[str] | None) -> list[str] | None:
        if channels and not ({"x", "y"} <= set(channels) and len(set(channels)) == len(channels)):
            raise ValueError("needs x and y, and no channel twice")
        return channels

    def hints(self, layout_joints: list[str], dimensions: int) -> Hints:
        hints: dict[str, Any] = {"joints": self.joints, "channels": self.channels, "aspect": self.aspect}
        return hints | {"protocol": self.protocol, "own": layout_joints, "dimensions": dimensions}
