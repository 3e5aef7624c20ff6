"""An option that would have no effect is a mistake in a recipe, but must not keep a finished run from opening."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kdkit.errors import KdkitError
from kdkit.progress import warn_once

_TOLERATED = ContextVar("tolerated", default=False)


def refuse_idle_option(message: str) -> None:
    """Raises `KdkitError` or, for a finished run's data, only warns."""
    if not _TOLERATED.get():
        raise KdkitError(message)
    warn_once(message)


@contextmanager
def tolerating_idle_options() -> Iterator[None]:
    token = _TOLERATED.set(True)
    try:
        yield
    finally:
        _TOLERATED.reset(token)
