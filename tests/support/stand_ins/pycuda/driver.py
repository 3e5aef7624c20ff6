"""A strict stand-in for pycuda.driver, over host memory. It runs on Python 3.6.

Nothing works without a current context, copies need page-locked memory, and queued work happens only when the
stream is synchronised.
"""

import atexit
import os
import threading

import numpy as np

_thread = threading.local()
_page_locked = []
_memory = {}
_pushed = []


class Error(Exception):
    pass


class LogicError(Error):
    pass


def _need_context():
    if not getattr(_thread, "depth", 0):
        raise LogicError("explicit_context_dependent failed: invalid device context - no currently active context?")


@atexit.register
def _abort_if_left_pushed():
    if _pushed:
        os.abort()


def init():
    if os.environ.get("STAND_IN_FAULT") == "no_gpu":
        raise Error("cuInit failed: no CUDA-capable device is detected")


class Context:
    def push(self):
        _thread.depth = getattr(_thread, "depth", 0) + 1
        _pushed.append(None)

    @staticmethod
    def pop():
        _need_context()
        _thread.depth -= 1
        _pushed.pop()


class Device:
    def __init__(self, number):
        pass

    def name(self):
        return os.environ.get("STAND_IN_GPU", "Stand-in GPU")

    def compute_capability(self):
        return (5, 3)

    def retain_primary_context(self):
        assert os.environ.get("STAND_IN_FAULT") != "killed", "a context is held while the engine is still to be built"
        return Context()


class DeviceAllocation:
    def __init__(self, size):
        self._bytes = _memory[id(self)] = np.full(size, 255, np.uint8)

    def __int__(self):
        return id(self)


class Stream:
    def __init__(self):
        _need_context()
        self.handle = id(self)
        self._queue = _memory[self.handle] = []

    def synchronize(self):
        _need_context()
        while self._queue:
            self._queue.pop(0)()


def mem_alloc(size):
    _need_context()
    if os.environ.get("STAND_IN_FAULT") == "no_memory":
        raise Error("cuMemAlloc failed: out of memory")
    return DeviceAllocation(size)


def pagelocked_empty(shape, dtype):
    _need_context()
    _page_locked.append(np.empty(shape, dtype))
    return _page_locked[-1]


def _as_bytes(host, device):
    _need_context()
    if not (host.flags.c_contiguous and any(np.may_share_memory(host, locked) for locked in _page_locked)):
        raise LogicError("an asynchronous copy needs contiguous page-locked memory")
    if host.nbytes > len(device._bytes):
        raise LogicError("invalid argument")
    return host.reshape(-1).view(np.uint8), device._bytes[: host.nbytes]


def memcpy_htod_async(dest, src, stream):
    host, device = _as_bytes(src, dest)
    stream._queue.append(lambda: np.copyto(device, host))


def memcpy_dtoh_async(dest, src, stream):
    host, device = _as_bytes(dest, src)
    stream._queue.append(lambda: np.copyto(host, device))
