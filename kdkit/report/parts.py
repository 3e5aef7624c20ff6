"""What a page is made of. All of it is plain text and numbers, which the page escapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    """A table. Floats are shown to four places, and None as a dash."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    series: Mapping[str, Sequence[tuple[float, float]]]
    """Points by name. Each series is a line, or a dot if it has one point."""
    log: bool = False
    """For a vertical axis whose values span several powers of ten."""


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    figures: Sequence[Grid | Chart] = ()


@dataclass(frozen=True)
class Finding:
    """One symptom in a run."""

    symptom: str
    evidence: str
    key: str
    """The recipe key to change."""
    advice: str
