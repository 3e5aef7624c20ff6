"""Inference on one stream, through page-locked buffers that are allocated once."""

import contextlib
import functools
import operator
import threading
import weakref
from typing import Any, Dict, Iterator, Sequence

import numpy as np

from .bindings import bindings_for
from .cache import engine_bytes

# Not `trt.nptype`, which up to 8.5 uses a name that NumPy has removed.
_DTYPES = {"FLOAT": "f4", "HALF": "f2", "INT8": "i1", "INT32": "i4", "INT64": "i8", "UINT8": "u1", "BOOL": "?"}


@contextlib.contextmanager
def _current(context: Any) -> Iterator[None]:
    """A CUDA context belongs to a thread only while it is pushed, and one left pushed aborts Python at exit."""
    context.push()
    try:
        yield
    finally:
        context.pop()


class Backend:
    def __init__(self, folder: str, manifest: Dict[str, Any]) -> None:
        import pycuda.driver as cuda
        import tensorrt as trt

        if [int(part) for part in trt.__version__.split(".")[:2]] < [8, 2]:  # as on JetPack 4.6.0
            raise RuntimeError(
                "TensorRT {} is too old: bundles need 8.2, which JetPack has from 4.6.1".format(trt.__version__)
            )
        try:
            cuda.init()
            device = cuda.Device(0)
        except cuda.Error as error:
            raise RuntimeError("CUDA finds no GPU: {}".format(error)) from error
        capability = "{}.{}".format(*device.compute_capability())
        machine = "TensorRT {} on {} (compute capability {})".format(trt.__version__, device.name(), capability)
        self._description = "{}, {}".format(machine, manifest["precision"].upper())
        self._lock = threading.Lock()
        self._held: Dict[str, Any] = {}
        self._cuda_error = cuda.Error
        # Before this process takes its own few hundred MB of CUDA, which a small board needs for the build.
        read_engine = functools.partial(engine_bytes, folder, manifest, machine)
        serialised = read_engine()
        try:
            self._context = device.retain_primary_context()  # the one that TensorRT itself uses
            # TensorRT's objects must go while their context is current, and before CUDA shuts down at exit.
            weakref.finalize(self, _release, self._context, self._held)
            with _current(self._context):
                self._held["engine"] = _Engine(trt, cuda, manifest, serialised, read_engine)
        except cuda.Error as error:
            raise RuntimeError("CUDA failed: {}".format(error)) from error

    def infer(self, inputs: Dict[str, np.ndarray]) -> np.ndarray:
        try:
            with self._lock, _current(self._context):
                return self._held["engine"].run(inputs)
        except self._cuda_error as error:
            raise RuntimeError("CUDA failed: {}".format(error)) from error

    def describe(self) -> str:
        return self._description


def _release(context: Any, held: Dict[str, Any]) -> None:
    with _current(context):
        held.clear()


class _Engine:
    def __init__(self, trt: Any, cuda: Any, manifest: Dict[str, Any], serialised: bytes, read_engine: Any) -> None:
        self._cuda = cuda
        self._output = manifest["output"]["name"]
        logger = trt.Logger(trt.Logger.WARNING)
        runtime = trt.Runtime(logger)
        engine = runtime.deserialize_cuda_engine(serialised)
        if engine is None:  # the same version and GPU, but perhaps another driver
            engine = runtime.deserialize_cuda_engine(read_engine(rebuild=True))
        context = None if engine is None else engine.create_execution_context()
        if context is None:
            raise RuntimeError("TensorRT cannot load the engine that it built; is memory short?")
        self._bindings = bindings_for(engine, context)
        self._stream = cuda.Stream()

        self._shapes: Dict[str, Sequence[int]] = {}
        self._reshape({spec["name"]: tuple(spec["max_shape"]) for spec in manifest["inputs"]})
        self._host, self._device = {}, {}
        for name, shape in dict(self._shapes, **{self._output: self._output_shape}).items():
            self._host[name] = cuda.pagelocked_empty(_size(shape), np.dtype(_DTYPES[self._bindings.dtype(name).name]))
            self._device[name] = cuda.mem_alloc(self._host[name].nbytes)
        self._bindings.bind({name: int(memory) for name, memory in self._device.items()})
        self._outlive_the_engine = (runtime, logger)  # set last, so released last

    def run(self, inputs: Dict[str, np.ndarray]) -> np.ndarray:
        self._reshape({name: array.shape for name, array in inputs.items()})
        for name, array in inputs.items():
            staged = self._host[name][: array.size]
            staged.reshape(array.shape)[...] = array  # assigning gives the engine's type and C order
            self._cuda.memcpy_htod_async(self._device[name], staged, self._stream)
        queued = self._bindings.execute(self._stream.handle)
        output = self._host[self._output][: _size(self._output_shape)]
        self._cuda.memcpy_dtoh_async(output, self._device[self._output], self._stream)
        self._stream.synchronize()
        if not queued:
            raise RuntimeError("TensorRT could not run the engine; see its log above")
        return np.array(output, np.float32).reshape(self._output_shape)  # a copy: the next call reuses the buffer

    def _reshape(self, shapes: Dict[str, Sequence[int]]) -> None:
        if shapes != self._shapes:
            self._shapes = {}
            for name, shape in shapes.items():
                if self._bindings.shape(name) != shape and not self._bindings.set_shape(name, shape):
                    raise RuntimeError("the engine does not take {} of shape {}".format(name, shape))
            self._shapes, self._output_shape = shapes, self._bindings.shape(self._output)


def _size(shape: Sequence[int]) -> int:
    return functools.reduce(operator.mul, shape, 1)
