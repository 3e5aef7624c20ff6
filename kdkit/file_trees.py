"""A folder, a tar or a zip as one list of files. Archives are read where they lie, so nothing is ever unpacked."""

import lzma
import os
import posixpath
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Iterable
from compression.zstd import ZstdError
from functools import cached_property
from pathlib import Path
from typing import Any

from kdkit.errors import KdkitError
from kdkit.store.contents import file_names, files_digest, path_digest

MOST_MEMBER_BYTES = 2**31
MOST_EXPANSION = 200  # of a whole archive, once it unpacks to more than one member may

_DAMAGE = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, ZstdError, RuntimeError)
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".tzst")


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_ARCHIVES)


class FileTree:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.reads_in_any_order = path.is_dir() or path.suffix.lower() in (".tar", ".zip")
        """False for a compressed tar, which is quick only in the order of `names`."""
        self._archive: Any = None
        self._members: dict[str, Any] = {}
        self._lock = threading.Lock()
        try:
            if not (path.is_dir() or is_archive(path)):
                raise KdkitError(f"{path} is not a folder, a tar or a zip")
            if not path.is_dir():
                self._list_archive()
        except _DAMAGE as error:
            raise KdkitError(f"{path} is damaged, or is no tar or zip: {str(error).partition(':\n')[0]}") from error

    @cached_property
    def names(self) -> list[str]:
        """With forward slashes, and without hidden files."""
        return list(self._members) if self._archive else file_names(self.path)

    def has(self, name: str) -> bool:
        return name in self._members if self._archive else os.path.isfile(self.path / name)

    def position(self, name: str) -> int:
        """Where it lies in a tar."""
        return int(self._members[name].offset)

    def digest(self, names: Iterable[str]) -> str:
        """Of these files; of the whole, for an archive."""
        return path_digest(self.path) if self._archive else files_digest({name: self.path / name for name in names})

    def where(self, name: str) -> str:
        """For messages."""
        return f"{self.path}:{name}" if self._archive else str(self.path / name)

    def read(self, name: str) -> bytes:
        try:
            if self._archive is None:
                return (self.path / name).read_bytes()
            with self._lock:
                opener = self._archive.open if isinstance(self._archive, zipfile.ZipFile) else self._archive.extractfile
                return bytes(opener(self._members[name]).read())
        except _DAMAGE as error:
            raise KdkitError(f"{self.where(name)} cannot be read: {error}") from error

    def __del__(self) -> None:
        if self._archive:
            self._archive.close()

    def _list_archive(self) -> None:
        if self.path.suffix.lower() == ".zip":
            self._archive = zipfile.ZipFile(self.path)
            members: Any = ((m.filename, m.file_size, m) for m in self._archive.infolist() if not m.is_dir())
        else:
            self._archive = tarfile.open(self.path)  # noqa: SIM115
            members = ((m.name, m.size, m) for m in self._archive if m.isfile() or m.islnk())
        room = max(MOST_MEMBER_BYTES, MOST_EXPANSION * self.path.stat().st_size)
        for name, size, member in members:
            if size > MOST_MEMBER_BYTES or (room := room - size) < 0:
                raise KdkitError(
                    f"{self.path}: a file in an archive may unpack to {MOST_MEMBER_BYTES >> 30} GiB, and all of them "
                    f"to {MOST_EXPANSION} times its size, at most; {name} goes beyond that. Unpack it yourself"
                )
            name = posixpath.normpath(name.replace("\\", "/")).lstrip("/")
            if not any(part.startswith(".") or part == "__MACOSX" for part in name.split("/")):
                self._members[name] = member
        if isinstance(self._archive, tarfile.TarFile):
            _require_proper_end(self._archive, room)


def _require_proper_end(archive: Any, room: int) -> None:
    """tarfile takes a damaged header for the end of the list, and a checksum is compared only at the file's end."""
    if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
        raise tarfile.ReadError("it is cut short")
    while block := archive.fileobj.read(1 << 20):
        if block.strip(b"\0") or (room := room - len(block)) < 0:
            raise tarfile.ReadError("its list of files breaks off before its end")
