"""Notes which source files Python has run, and which files a user's code reads, through an audit hook."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any

import psutil
import safetensors

type FileState = tuple[int, int] | None
"""The time of its last change and its size, or None if there is no such file."""

type Reads = dict[Path, FileState]
"""Files, as they were when they were read."""

_LIBRARY_FOLDERS = {"site-packages", "dist-packages", ".cache"}
_SYSTEM_FOLDERS = (sysconfig.get_path("stdlib") + os.sep, "/proc/", "/sys/", "/etc/", "/usr/share/", "/usr/lib/")
_SOURCE_READERS = ("importlib._bootstrap", "_frozen_importlib", "linecache", "tokenize")

_executed: dict[str, FileState] = {}
_read_on_import: dict[str, Reads] = {}
_recording: ContextVar[tuple[Reads, set[Path]] | None] = ContextVar("recording", default=None)


def is_users_own(path: Path) -> bool:
    """False for an installed library's files, whose upgrades should not retrain everything."""
    return _LIBRARY_FOLDERS.isdisjoint(path.parts) and not str(path).startswith(_SYSTEM_FOLDERS)


def file_state(path: Path | str) -> FileState:
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    return status.st_mtime_ns, status.st_size


def have_changed(reads: Reads) -> bool:
    return any(file_state(path) != state for path, state in reads.items())


def read_on_import(source: Path) -> Reads:
    """The files that this module's top-level code read."""
    return _read_on_import.get(str(source), {})


def may_be_stale(source: Path) -> bool:
    """Whether the module that was loaded from this file may differ from what importing it now would give."""
    if str(source) not in _executed:  # it was imported before this hook was added
        return source.stat().st_mtime > psutil.Process().create_time()
    return file_state(source) != _executed[str(source)] or have_changed(read_on_import(source))


@contextmanager
def recording(reads: Reads) -> Iterator[None]:
    """Adds the user's files that the block reads. Those that it imports, or writes itself, are left out."""
    import safetensors.torch  # not at the top, since it loads torch

    token = _recording.set((reads, set()))
    library = vars(safetensors.torch)
    opener, library["safe_open"] = library["safe_open"], _audited_safe_open
    try:
        yield
    finally:
        library["safe_open"] = opener
        _recording.reset(token)


def _audited_safe_open(filename: Any, *arguments: Any, **named: Any) -> Any:
    """safetensors opens files outside Python, where no audit event is raised."""
    if recorded := _recording.get():
        _note_open(Path(filename).absolute(), os.O_RDONLY, sys._getframe(1), *recorded)
    return safetensors.safe_open(filename, *arguments, **named)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "exec":
        if getattr(code := arguments[0], "co_name", None) == "<module>":
            _executed[code.co_filename] = file_state(code.co_filename)
            _read_on_import.pop(code.co_filename, None)
    elif event == "open" and (recorded := _recording.get()) and not isinstance(arguments[0], int):
        _note_open(Path(os.fsdecode(arguments[0])).absolute(), arguments[2], sys._getframe(1), *recorded)


def _note_open(path: Path, flags: int, caller: FrameType, reads: Reads, written: set[Path]) -> None:
    if flags & (os.O_WRONLY | os.O_RDWR):
        written.add(path)
        reads.pop(path, None)
        return
    is_source = caller.f_globals.get("__name__", "").startswith(_SOURCE_READERS)
    if not is_source and path not in written and is_users_own(path) and path.is_file():
        importer = _module_being_imported(caller)
        (_read_on_import.setdefault(importer, {}) if importer else reads)[path] = file_state(path)


def _module_being_imported(frame: FrameType | None) -> str | None:
    """The file of the innermost one, among those that kdkit set off."""
    while frame and not frame.f_globals.get("__name__", "").startswith("kdkit"):
        if frame.f_code.co_name == "<module>":
            return frame.f_code.co_filename
        frame = frame.f_back
    return None


sys.addaudithook(_on_event)
