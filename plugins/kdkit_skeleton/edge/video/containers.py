"""Tells whether a video file has lost its end. A decoder just stops there, as it would at a trimmed video's."""

import os
from typing import BinaryIO

_MOST_BOXES = 100_000


def is_cut_off(path: str) -> bool:
    with open(path, "rb") as file:
        start, size = file.read(8), os.path.getsize(path)
        if start[:4] == b"RIFF":  # AVI
            return 8 + int.from_bytes(start[4:], "little") > size
        if start[:4] == b"\x1a\x45\xdf\xa3":
            return _matroska_end(file) > size
        return start[4:] == b"ftyp" and _mp4_end(file, size) > size


def _matroska_end(file: BinaryIO) -> int:
    """A header and then one segment, each a 4-byte name and a length whose leading zeros say how long it is."""
    end = 0
    for _ in range(2):
        file.seek(end + 4)
        field = file.read(8)
        width = 9 - int.from_bytes(field[:1], "big").bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(field[:width], "big") & unknown
        end += 4 + width + (0 if length == unknown else length)  # a live recording never states its length
    return end


def _mp4_end(file: BinaryIO, size: int) -> int:
    """Of the last of its boxes. Some phones append data of their own, which is no box."""
    end = 0
    for _ in range(_MOST_BOXES):
        file.seek(end)
        header = file.read(16)
        length = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4], "big")
        if length < 8 or (end + length > size and header[4:8] not in (b"mdat", b"moov", b"moof")):
            break
        end += length
    return end
