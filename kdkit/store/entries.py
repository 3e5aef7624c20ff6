"""The store's folders. An entry is immutable, and appears whole or not at all."""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from kdkit.errors import KdkitError
from kdkit.files import folder_size, read_json, write_json
from kdkit.progress import say

KINDS = ("data", "models", "outputs", "scores", "scratch")
_RECORD = "entry.json"
_UNFINISHED = ".unfinished"


@dataclass(frozen=True)
class Listing:
    kind: str
    key: str
    label: str
    finished: bool
    bytes: int
    days_unused: float


class Store:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or Path(os.environ.get("KDKIT_STORE") or ".kdkit")).absolute()

    def find(self, kind: str, key: str) -> Path | None:
        """The entry's folder, unless it is absent or one of its files has been cut short."""
        folder = self.root / kind / key
        try:
            sizes = read_json(folder / _RECORD)["sizes"]
            if any((folder / name).stat().st_size != size for name, size in sizes.items()):
                return None
            os.utime(folder)  # its last use, for `kdkit store --unused`
        except FileNotFoundError, KdkitError:
            return None
        return folder

    def keys(self, kind: str, prefix: str) -> list[str]:
        return sorted(folder.name for folder in (self.root / kind).glob(f"{prefix}*") if not folder.suffix)

    def obtain(self, kind: str, key: str, label: str, fill: Callable[[Path], None]) -> Path:
        """The entry's folder, made by `fill` if need be. An interrupted `fill` gets its own files back, to resume."""
        if folder := self.find(kind, key):
            return folder
        with self._locked(kind, key, waiting=f"Waiting for another run that is making: {label}"):
            if folder := self.find(kind, key):
                return folder
            folder = self.root / kind / key
            work = folder.with_suffix(_UNFINISHED)
            work.mkdir(parents=True, exist_ok=True)
            write_json(work / _RECORD, {"label": label})
            fill(work)
            kept = [file for file in work.rglob("*") if file.is_file() and file.name != _RECORD]
            sizes = {file.relative_to(work).as_posix(): file.stat().st_size for file in kept}
            write_json(work / _RECORD, {"label": label, "sizes": sizes})
            if folder.exists():
                shutil.rmtree(folder)  # damaged, or `find` would have given it
            return work.rename(folder)

    @contextmanager
    def scratch(self, label: str) -> Iterator[Store]:
        """A store that lasts for the block. One that a killed process left is listed, and removed by the next."""
        for left in (self.root / "scratch").glob(f"*{_UNFINISHED}"):
            with suppress(Timeout), self._lock("scratch", left.stem).acquire(timeout=0):
                shutil.rmtree(left, ignore_errors=True)
        with self._lock("scratch", key := uuid.uuid4().hex) as lock:
            folder = self.root / "scratch" / f"{key}{_UNFINISHED}"
            write_json(folder / _RECORD, {"label": label})
            try:
                yield Store(folder)
            finally:
                shutil.rmtree(folder, ignore_errors=True)
                with suppress(OSError):  # Windows keeps a locked file
                    os.unlink(lock.lock_file)

    def free_bytes(self) -> int:
        return shutil.disk_usage(next(path for path in (self.root, *self.root.parents) if path.exists())).free

    def listings(self) -> list[Listing]:
        """Only folders with a record, so that a store pointed at the wrong place never lists a user's own."""
        return [
            Listing(
                kind=kind,
                key=record.parent.stem,
                label=_label(record),
                finished=not record.parent.suffix,
                bytes=folder_size(record.parent),
                days_unused=(time.time() - record.parent.stat().st_mtime) / 86400,
            )
            for kind in KINDS
            for record in sorted((self.root / kind).glob(f"*/{_RECORD}"))
        ]

    def remove(self, listing: Listing) -> bool:
        """False if a run is making it at this moment."""
        try:
            with self._lock(listing.kind, listing.key).acquire(timeout=0):
                shutil.rmtree(self.root / listing.kind / (listing.key + ("" if listing.finished else _UNFINISHED)))
        except Timeout:
            return False
        return True

    def _lock(self, kind: str, key: str) -> FileLock:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "locks" / f"{kind}-{key}")

    @contextmanager
    def _locked(self, kind: str, key: str, waiting: str) -> Iterator[None]:
        lock = self._lock(kind, key)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            say(waiting)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


def _label(record: Path) -> str:
    try:
        return str(read_json(record)["label"])
    except KdkitError:
        return "damaged"
