"""Array files, read without running pickles, and mapped rather than brought into memory."""

import os
import struct
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from kdkit.errors import KdkitError

MOST_UNPACKED_BYTES = 8 * 2**30  # of compressed arrays, which must be read into memory
MAPPED_FROM_AXES = 3  # samples; names and labels are small, and safer as copies


def read_npz(path: Path, verify: bool = True) -> dict[str, np.ndarray]:
    """By name. Without `verify`, a mapped array's checksum is not read."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {Path(info.filename).stem: info for info in archive.infolist() if info.filename.endswith(".npy")}
            packed = sum(info.file_size for info in members.values() if info.compress_type != zipfile.ZIP_STORED)
            if packed > MOST_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than {MOST_UNPACKED_BYTES >> 30} GiB; save it uncompressed")
            return {name: _read_array(archive, info, path, verify) for name, info in members.items()}
    except Exception as error:  # zipfile, zlib and NumPy each fail in several ways
        raise KdkitError(f"{path} cannot be read as an .npz without pickles: {error}") from error


def _read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo, path: Path, verify: bool) -> np.ndarray:
    with archive.open(info) as member:
        first = np.lib.format.read_magic(member) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = header(member)
        if dtype.hasobject:
            raise ValueError(f"{info.filename} holds Python objects; save names as an array of strings")
        if np.prod(shape, dtype=object) * dtype.itemsize > info.file_size - member.tell():
            raise ValueError(f"{info.filename} is shorter than its shape {shape} says")
        if info.compress_type != zipfile.ZIP_STORED or len(shape) < MAPPED_FROM_AXES or not all(shape):
            member.seek(0)
            return np.lib.format.read_array(member, allow_pickle=False)
        start = member.tell()
        while verify and member.read(1 << 24):  # zipfile checks the CRC at the end, and nothing else would
            pass
        # NumPy cannot map an array inside a zip, but a stored member's bytes lie there unchanged.
        with path.open("rb") as file:
            file.seek(info.header_offset)
            *_, name_bytes, extra_bytes = struct.unpack("<26sHH", file.read(30))
            start += file.tell() + name_bytes + extra_bytes
        return np.memmap(path, dtype, "r", start, shape, "F" if fortran else "C")


def new_array(path: Path, dtype: Any, shape: tuple[int, ...]) -> np.memmap:
    """An .npy file to write into. Its space is claimed first: on a full disk, a mapped write kills the process."""
    array = np.lib.format.open_memmap(path, "w+", dtype, shape)
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return array
