"""FP16 without a GPU: which nodes must stay in FP32, and the graph rewritten to halve the rest.

ONNX Runtime computes an FP16 file in FP32 on a CPU, which hides overflow. So the check runs an FP32 graph in which
every tensor is rounded to FP16 and back.
"""

import copy
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import kdkit
from kdkit_deploy.edge.onnxruntime_backend import open_session

LARGEST_SAFE = 65504 / 4  # FP16's limit, with room for inputs beyond those seen here
SMALLEST_SAFE = 2.0**-14  # below this, FP16 loses digits and then everything

# Their types are fixed by an attribute or by the standard. That says nothing of how TensorRT will run them.
_ALWAYS_FLOAT32 = {"Cast", "ConstantOfShape", "Range", "Resize"}


def nodes_needing_fp32(model: onnx.ModelProto, samples: Iterable[dict[str, np.ndarray]]) -> list[str]:
    """Those that read or write a tensor which, on some sample, is too large for FP16 or too small throughout."""
    if any(attribute.HasField("g") for node in model.graph.node for attribute in node.attribute):
        raise kdkit.KdkitError("FP16 cannot be checked on a student with control flow; use `precision: fp32`")
    floats, probed = _float_tensors(model), copy.deepcopy(model)
    names = [name for node in model.graph.node for name in node.output if name in floats]
    del probed.graph.output[:]
    probed.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    session = _literal_session(probed)
    unsafe = {t.name for t in model.graph.initializer if t.name in floats and _unsafe(numpy_helper.to_array(t))}
    for sample in samples:
        values = [*sample.items(), *zip(names, session.run(None, sample), strict=True)]
        unsafe |= {name for name, value in values if name in floats and name not in unsafe and _unsafe(value)}
    return [node.name for node in model.graph.node if unsafe.intersection([*node.input, *node.output])]


def _unsafe(tensor: np.ndarray) -> bool:
    peak = np.abs(tensor).max(initial=0)
    return bool(0 < peak < SMALLEST_SAFE or not peak <= LARGEST_SAFE)


def halved(model: onnx.ModelProto, fp32_nodes: Collection[str], simulate: bool = False) -> onnx.ModelProto:
    """FP16 but for `fp32_nodes`, with FP32 inputs and outputs. `simulate` rounds each tensor instead of retyping it."""
    floats = _float_tensors(model)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes: list[onnx.NodeProto] = []
    initializers: list[onnx.TensorProto] = list(constants.values())
    versions = {(name, False): name for name in [*constants, *(value.name for value in model.graph.input)]}

    def cast(source: str, result: str, *types: int) -> str:
        for step, dtype in enumerate(types, 1):
            output = result if step == len(types) else f"{result}.{step}"
            nodes.append(helper.make_node("Cast", [source], [output], f"{output}.cast", to=dtype))
            source = output
        return result

    def version(name: str, half: bool) -> str:
        """The tensor in the wanted precision, converted on first use."""
        if name in floats and (name, half) not in versions:
            if not half:
                versions[name, half] = cast(versions[name, True], name, TensorProto.FLOAT)
            elif name in constants:
                values = numpy_helper.to_array(constants[name]).astype(np.float16)
                initializers.append(numpy_helper.from_array(values.astype("f4" if simulate else "f2"), f"{name}.half"))
                versions[name, half] = f"{name}.half"
            else:
                versions[name, half] = cast(name, f"{name}.half", *to_half)
        return versions[name, half] if name in floats else name

    to_half = (TensorProto.FLOAT16, TensorProto.FLOAT) if simulate else (TensorProto.FLOAT16,)
    for node in map(copy.deepcopy, model.graph.node):
        half = node.name not in fp32_nodes and node.op_type not in _ALWAYS_FLOAT32
        node.input[:] = [version(name, half) for name in node.input]
        nodes.append(node)
        for position, name in enumerate(list(node.output)):
            if name in floats:
                versions[name, half] = node.output[position] = f"{name}.half" if half else name
                if half and simulate:
                    node.output[position] = f"{name}.exact"
                    cast(f"{name}.exact", f"{name}.half", *to_half)
    for output in model.graph.output:
        version(output.name, False)
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in initializers if tensor.name in used]
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, kept)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


class Simulation:
    """A backend that stands in for TensorRT. Only roughly: TensorRT fuses layers, and so rounds less often."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._session = _literal_session(model)

    def infer(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        return np.asarray(self._session.run(None, inputs)[0])

    def describe(self) -> str:
        return "a simulation in ONNX Runtime"


def _literal_session(model: onnx.ModelProto) -> Any:
    import onnxruntime

    none = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return open_session(model.SerializeToString(), graph_optimization_level=none)


def _float_tensors(model: onnx.ModelProto) -> set[str]:
    graph = model.graph
    values = [*graph.input, *graph.output, *graph.value_info]
    typed = {value.name for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT}
    return typed | {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
