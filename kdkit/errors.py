"""The one exception that users see, and help with wording it."""

import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class KdkitError(Exception):
    """Something the user can put right. The command line prints it with no traceback and exits 2."""


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Starts the message of any `KdkitError` from the block with what it was about."""
    try:
        yield
    except KdkitError as error:
        raise KdkitError(f"{culprit}: {error}") from error.__cause__


def located(error: BaseException) -> str:
    """An error from someone else's code, with the last line outside installed libraries that it passed through."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not re.search(r"(site|dist)-packages|[/\\]kdkit(_\w+)?[/\\]\w+[/\\.]|contextlib|^<", frame.filename)
    ]
    return f"{type(error).__name__}: {error}" + "".join(f" (at {f.filename}:{f.lineno})" for f in frames[-1:])


def import_extra(module: str, extra: str) -> Any:
    """Imports an optional dependency, or says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        commands = f'pip install ".[{extra}]" in a clone of kdkit, or pip install "kdkit[{extra}] @ git+URL"'
        raise KdkitError(f"{error}. Install it with {commands}") from error


def suggest(wrong: object, valid: Iterable[str]) -> str:
    """The nearest valid name, or all of them when none is near."""
    names = sorted(valid)
    nearest = get_close_matches(str(wrong).lower(), names, n=1)
    if nearest:
        return f"did you mean '{nearest[0]}'?"
    return f"choose from: {', '.join(names)}" if names else "there is none to choose from"


def nearest(wrong: str, valid: Iterable[str], cutoff: float = 0.6) -> str:
    """For names too many to list: the few that are near, as a sentence that more can follow."""
    near = get_close_matches(wrong, list(valid), 3, cutoff)
    return f"did you mean {' or '.join(map(repr, near))}? " if near else ""


def first_few(items: Iterable[object], most: int = 5) -> str:
    listed = [str(item) for item in items]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
