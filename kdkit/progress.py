"""Progress on standard error: a bar with the time left in a terminal, plain lines when piped."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 15

type Advance = Callable[..., None]
"""`advance(amount=1, status=None)`."""


_MUTED = ContextVar("muted", default=False)


@contextmanager
def muted() -> Iterator[None]:
    """For a process whose progress another one shows."""
    token = _MUTED.set(True)
    try:
        yield
    finally:
        _MUTED.reset(token)


def say(message: str) -> None:
    if not _MUTED.get():
        print(message, file=sys.stderr, flush=True)


@cache
def warn_once(message: str) -> None:
    say(f"warning: {message}")


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def track(label: str | None, total: int, done: int = 0) -> Iterator[Advance]:
    """Shows one long stage; call what it gives as work gets done. A stage that ends at once leaves no line."""
    if label is None or _MUTED.get():
        yield lambda *_: None
        return
    started = last_line = time.monotonic()
    completed, shown = done, ""
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left  {task.fields[status]}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not console.is_interactive,
    )
    task = bar.add_task(label, total=total, completed=done, status="")

    def advance(amount: int = 1, status: str | None = None) -> None:
        nonlocal completed, shown, last_line
        completed, shown, now = completed + amount, status or shown, time.monotonic()
        if not bar.disable:
            bar.update(task, completed=completed, status=shown)
        elif now - last_line >= SECONDS_BETWEEN_LINES and completed > done:
            left = (now - started) / (completed - done) * (total - completed)
            say(f"{label}: {completed / total:.0%}, {duration(left)} left  {shown}".rstrip())
            last_line = now

    bar.start()
    try:
        yield advance
    finally:
        if not bar.disable:
            bar.stop()
    if (elapsed := time.monotonic() - started) >= 1:
        say(f"{label}: done in {duration(elapsed)}  {shown}".rstrip())
