"""A strict stand-in for TensorRT $STAND_IN_TENSORRT (8.2, 8.5, 10 or 11). It runs on Python 3.6.

Each generation has only its own names, and fails as the real one does: mostly by returning None or False.
$STAND_IN_FAULT makes one thing go wrong.
"""

import enum
import json
import os
import sys

import _network
import numpy as np
from pycuda import driver

__version__ = os.environ["STAND_IN_TENSORRT"]
_VERSION = float(__version__)


def _fault(name):
    return os.environ.get("STAND_IN_FAULT") == name


def _flags(name, members):
    return enum.IntEnum(name, {member: bit for member, bit in members.items() if bit is not None})


DataType = enum.Enum("DataType", "FLOAT HALF INT32")
float32 = DataType.FLOAT
BuilderFlag = _flags(
    "BuilderFlag",
    {"TF32": 6, "FP16": 0 if _VERSION < 11 else None, "PREFER_PRECISION_CONSTRAINTS": 9 if _VERSION < 11 else None},
)
NetworkDefinitionCreationFlag = _flags(
    "NetworkDefinitionCreationFlag",
    {"EXPLICIT_BATCH": 0 if _VERSION < 11 else None, "STRONGLY_TYPED": {10: 1, 11: 0}.get(_VERSION)},
)
if _VERSION >= 8.5:
    MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")


def nptype(dtype):
    raise AttributeError("module 'numpy' has no attribute 'bool'")


class Logger:
    WARNING = 2

    def __init__(self, min_severity):
        pass


class ITensor:
    __slots__ = ("dtype",)

    def __init__(self, dtype):
        self.dtype = dtype


class ILayer:
    __slots__ = ("_output", "_output_type", "name", *(["precision"] if _VERSION < 11 else []))
    num_outputs = 1

    def __init__(self, name, dtype=float32):
        self.name, self._output, self._output_type = name, ITensor(dtype), None

    def get_output(self, index):
        return [self._output][index]

    if _VERSION < 11:

        def set_output_type(self, index, dtype):
            assert self._output.dtype == float32, "an integer layer cannot be made FP32"
            self._output_type = dtype


class INetworkDefinition:
    def __init__(self, flags):
        self._explicit_batch, self._layers, self._path = _VERSION >= 10 or flags & 1, [], None

    @property
    def num_layers(self):
        return len(self._layers)

    def get_layer(self, index):
        return self._layers[index]


class OnnxParser:
    num_errors = 1

    def __init__(self, network, logger):
        self._network = network

    def parse_from_file(self, model):
        self._network._path = model
        self._network._layers = [ILayer("(Unnamed Layer* 0)", DataType.INT32), *map(ILayer, _network.node_names(model))]
        return bool(self._network._explicit_batch) and not _fault("parse")

    def get_error(self, index):
        return "In node 3: the stand-in parser refuses it"


class IOptimizationProfile:
    def __init__(self):
        self._shapes = {}

    def set_shape(self, input, min, opt, max):
        self._shapes[input] = [list(min), list(max)]


class IBuilderConfig:
    __slots__ = ("_flags", "_profile", "_workspace", *(["max_workspace_size"] if _VERSION < 10 else []))

    def __init__(self):
        self._flags, self._profile, self._workspace = {BuilderFlag.TF32}, None, None

    def set_flag(self, flag):
        self._flags.add(BuilderFlag[flag.name])

    def clear_flag(self, flag):
        self._flags.remove(flag)

    def add_optimization_profile(self, profile):
        self._profile = profile._shapes

    if _VERSION >= 8.5:

        def set_memory_pool_limit(self, pool, pool_size):
            self._workspace = {MemoryPoolType.WORKSPACE: pool_size}[pool]


class Builder:
    if _VERSION < 11:
        platform_has_fast_fp16 = True

    def __init__(self, logger):
        assert "torch" not in sys.modules, "the build shares a small board's memory with torch"

    def create_network(self, flags):
        return INetworkDefinition(flags)

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        print("a log line on standard output")
        if _fault("killed"):
            os.kill(os.getpid(), 9)
        with open(os.path.join(os.path.dirname(network._path), "manifest.json"), encoding="utf-8") as file:
            manifest = json.load(file)
        dynamic = any(spec["min_shape"] != spec["max_shape"] for spec in manifest["inputs"])
        if _fault("build") or dynamic != bool(config._profile):
            return None
        flags = sorted(flag.name for flag in config._flags)
        pinned = [layer.name for layer in network._layers if getattr(layer, "precision", 0) == layer._output_type]
        engine = {
            "built_for": [__version__, driver.Device(0).name()],
            "path": network._path,
            "flags": flags,
            "pinned": pinned if "PREFER_PRECISION_CONSTRAINTS" in flags else [],
            "workspace": config._workspace or getattr(config, "max_workspace_size", None),
            "ranges": config._profile or {spec["name"]: [spec["shape"]] * 2 for spec in manifest["inputs"]},
            "output": manifest["output"]["shape"],
        }
        return memoryview(json.dumps(engine).encode())


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, serialized_engine):
        driver._need_context()
        plan = json.loads(serialized_engine)
        loads = plan["built_for"] == [__version__, driver.Device(0).name()] and not _fault("load")
        return ICudaEngine(plan) if loads else None


class ICudaEngine:
    def __init__(self, plan):
        self._plan = plan
        self._names = ["output", *plan["ranges"]]  # not the order that one would guess
        self._type = DataType.HALF if _fault("half_buffers") else DataType.FLOAT

    def create_execution_context(self):
        return IExecutionContext(self)

    if _VERSION < 10:

        def get_binding_index(self, name):
            return self._names.index(name)

        def get_binding_dtype(self, index):
            return self._type if self._names[index] else None

    if _VERSION >= 8.5:

        def get_tensor_dtype(self, name):
            return self._type if name in self._names else None


class IExecutionContext:
    def __init__(self, engine):
        plan = engine._plan
        self._engine, self._ranges, self._addresses = engine, plan["ranges"], {}
        self._shapes = {name: [a if a == b else -1 for a, b in zip(*ends)] for name, ends in self._ranges.items()}
        self._infer = _network.load(plan["path"], "FP16" in plan["flags"], plan["pinned"])

    def _shape(self, name):
        return self._shapes.get(name) or [next(iter(self._shapes.values()))[0], *self._engine._plan["output"][1:]]

    def _set_shape(self, name, shape):
        fits = all(a <= n <= b for n, a, b in zip(shape, *self._ranges[name]))
        self._shapes[name] = list(shape) if fits else self._shapes[name]
        return fits

    def _execute(self, addresses, stream):
        driver._need_context()
        dtype = np.float16 if self._engine._type == DataType.HALF else np.float32
        shapes = {name: self._shape(name) for name in self._engine._names}
        if _fault("execute") or any(-1 in shape for shape in shapes.values()):
            return False
        views = {n: driver._memory[addresses[n]].view(dtype)[: np.prod(s)].reshape(s) for n, s in shapes.items()}

        def compute():
            output = views.pop("output")
            output[...] = self._infer({name: view.astype(np.float32) for name, view in views.items()})
            if _fault("wrong_engine"):
                output[...] = output[:, ::-1].copy()

        driver._memory[stream].append(compute)
        return True

    if _VERSION < 10:

        def get_binding_shape(self, binding):
            return self._shape(self._engine._names[binding])

        def set_binding_shape(self, binding, shape):
            return self._set_shape(self._engine._names[binding], shape)

        def execute_async_v2(self, bindings, stream_handle):
            return self._execute(dict(zip(self._engine._names, bindings)), stream_handle)

    if _VERSION >= 8.5:

        def get_tensor_shape(self, name):
            return self._shape(name)

        def set_input_shape(self, name, shape):
            return self._set_shape(name, shape)

        def set_tensor_address(self, name, memory):
            self._addresses[name] = memory
            return True

        def execute_async_v3(self, stream_handle):
            return self._execute(self._addresses, stream_handle)
