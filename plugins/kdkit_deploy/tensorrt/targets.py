"""What each board's TensorRT can parse, and the check of a written file against that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import kdkit
from kdkit_deploy.graphs import opset_of

if TYPE_CHECKING:
    import onnx

_OPERATORS_8_2 = frozenset(
    """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Celu Clip
    Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace DequantizeLinear Div Dropout Einsum
    Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather GatherElements GatherND Gemm GlobalAveragePool
    GlobalLpPool GlobalMaxPool Greater GreaterOrEqual HardSigmoid Identity If InstanceNormalization IsNaN LRN LSTM
    LeakyRelu Less LessOrEqual Log LogSoftmax Loop LpNormalization LpPool MatMul Max MaxPool Mean Min Mul Neg Not Or
    PRelu Pad Pow QuantizeLinear RNN Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ReverseSequence Round Scan
    ScatterElements ScatterND Selu Shape Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split
    Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Unsqueeze Where
    """.split()  # noqa: SIM905
)
_OPERATORS_8_5 = _OPERATORS_8_2 | {"GridSample", "HardSwish", "Mod", "NonZero", "Trilu", "Xor"}
_OPERATORS_8_6 = _OPERATORS_8_5 | {"IsInf", "LayerNormalization"}

# The input that has to be stored in the file rather than computed.
_FIXED_INPUT = {"Conv": 1, "ConvTranspose": 1, "CumSum": 1, "Slice": 3, "Squeeze": 1, "TopK": 1, "Unsqueeze": 1}


@dataclass(frozen=True)
class Target:
    tensorrt: str
    """The oldest version that such a board may have."""
    opset: int
    """What the student is exported at."""
    max_opset: int
    operators: frozenset[str]
    has_int8: bool = True


TARGETS = {
    "jetson-nano": Target("8.2", 13, 13, _OPERATORS_8_2, has_int8=False),
    "jetson-xavier": Target("8.5", 16, 17, _OPERATORS_8_5),  # opset 17 would write LayerNormalization
    "jetson-orin": Target("8.6", 17, 17, _OPERATORS_8_6),
    "host": Target("8.6", 17, 17, _OPERATORS_8_6),
}


def check_for_target(model: onnx.ModelProto, name: str) -> None:
    target = TARGETS[name]
    opset = opset_of(model)
    faults = [f"the file has opset {opset}, and the most is {target.max_opset}"] if opset > target.max_opset else []
    faults += _node_faults(model.graph, target, set())
    if faults:
        more = [f"and {len(faults) - 10} more"] if len(faults) > 10 else []
        heading = f"{name} (TensorRT {target.tensorrt}) cannot run this student:"
        raise kdkit.KdkitError("\n  ".join([heading, *faults[:10], *more]))


def _node_faults(graph: onnx.GraphProto, target: Target, fixed: set[str]) -> Iterator[str]:
    fixed = fixed | {tensor.name for tensor in graph.initializer}
    fixed |= {node.output[0] for node in graph.node if node.op_type == "Constant"}
    for node in graph.node:
        position = _FIXED_INPUT.get(node.op_type, len(node.input))
        fault = None
        if node.domain or node.op_type not in target.operators:
            fault = f"{node.op_type} is not supported"
        elif node.op_type == "Einsum":
            fault = _einsum_fault(node.attribute[0].s.decode())
        elif position < len(node.input) and node.input[position] not in {"", *fixed}:
            fault = f"{node.op_type} needs its input {position} to be a constant"
        if fault:
            yield f"node {node.name}, in {layer_of(node.name)}: {fault}"
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _node_faults(attribute.g, target, fixed)


def _einsum_fault(equation: str) -> str | None:
    operands = equation.replace(" ", "").partition("->")[0].split(",")
    reasons = {
        "more than two inputs": len(operands) > 2,
        "an ellipsis": "..." in equation,
        "capital letters": equation != equation.lower(),
        "a diagonal": any(len(set(letters)) < len(letters) for letters in (o.replace(".", "") for o in operands)),
    }
    return next((f"Einsum '{equation}' has {reason}; use matmul" for reason, found in reasons.items() if found), None)


def layer_of(node: str) -> str:
    """The PyTorch layer behind a node name such as /blocks.0.norm/Mod."""
    path = node.rpartition("/")[0].strip("/")
    return f"layer {path}" if path else "the model's own forward()"
