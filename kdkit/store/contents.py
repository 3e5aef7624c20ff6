"""Digests of what files hold. Large data is read once, and after that only looked at for changes."""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from kdkit.errors import KdkitError
from kdkit.files import write_text
from kdkit.progress import track
from kdkit.store.entries import Store

# Below this, reading the files again is as quick as looking their digest up.
REMEMBERED_FROM_BYTES = 2**22
# A file that changed this recently could change again without its timestamp moving.
SETTLED_AFTER_SECONDS = 2


def path_digest(path: Path) -> str:
    """Of a file or a folder, wherever it lies and whatever it is called."""
    return files_digest({name: f"{path}/{name}" for name in file_names(path)} if path.is_dir() else {"": path})


def file_names(folder: Path) -> list[str]:
    """In order, through links, and without hidden files and folders."""
    names, seen = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if {"run.json", "recipe.yaml"} <= set(files) and Path(parent) != folder:  # a run that was made beside its data
            folders.clear()
            continue
        seen.add(os.path.realpath(parent))
        folders[:] = [name for name in _visible(folders) if os.path.realpath(os.path.join(parent, name)) not in seen]
        prefix = Path(parent).relative_to(folder).as_posix()
        names += [name if prefix == "." else f"{prefix}/{name}" for name in _visible(files)]
    return sorted(names)


def _visible(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith(".") and name not in ("__pycache__", "__MACOSX"))


def files_digest(files: Mapping[str, Path | str]) -> str:
    """Of the files' contents, under these names."""
    try:
        states = {name: os.stat(path) for name, path in files.items()}
    except FileNotFoundError as error:
        raise KdkitError(f"{error.filename} is gone, or is a link to a file that is") from None
    marks = [[name, s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in states.items()]
    record = Store().root / "digests" / hashlib.sha256(json.dumps(marks).encode()).hexdigest()[:32]
    if record.is_file():
        return record.read_text(encoding="ascii")
    started, size, digest = time.time(), sum(state.st_size for state in states.values()), hashlib.sha256()
    with track("Fingerprinting files", size) as advance:
        for name, path in files.items():
            with open(path, "rb") as file:
                digest.update(json.dumps(name).encode() + hashlib.file_digest(file, "sha256").digest())
            advance(states[name].st_size)
    if size >= REMEMBERED_FROM_BYTES and all(s.st_ctime < started - SETTLED_AFTER_SECONDS for s in states.values()):
        with contextlib.suppress(OSError):  # only a shortcut, which another run may be writing too
            write_text(record, digest.hexdigest())
    return digest.hexdigest()
