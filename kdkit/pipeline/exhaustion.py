"""Says so when memory or disk runs out, which each library reports in its own way."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from kdkit.errors import KdkitError

_NO_MEMORY = re.compile(
    "out of memory|can't allocate memory|Cannot allocate memory|bad_alloc|could not create a primitive"
)
_NO_DISK = re.compile(
    "No space left|not enough space|quota exceeded|File too large|requested and .* written", re.IGNORECASE
)


@contextmanager
def explaining_exhaustion(where: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        causes: list[BaseException] = [error]
        while earlier := causes[-1].__cause__ or causes[-1].__context__:
            causes.append(earlier)
        if any(isinstance(cause, MemoryError) or _NO_MEMORY.search(str(cause)) for cause in causes):
            raise KdkitError(
                "memory ran out. Finished work is kept: free some and the same command resumes, or lower the "
                "`batch_size` of the model that was training"
            ) from error
        if any(_NO_DISK.search(str(cause)) for cause in causes):
            raise KdkitError(
                f"the disk is full, under {where}. Finished work is kept: make room, and the same command resumes"
            ) from error
        raise
