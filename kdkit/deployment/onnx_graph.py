"""From a PyTorch module to an ONNX graph at a given opset, with nodes that are named after their layers."""

import ast
import io
import traceback
import warnings
from collections import Counter
from contextlib import redirect_stderr
from pathlib import Path

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from kdkit.deployment import operators
from kdkit.deployment.export import OUTPUT
from kdkit.deployment.opsets import EXPORTED_OPSET, CannotLower, lower
from kdkit.errors import KdkitError

_TORCH = Path(torch.__file__).parent


def capture(module: nn.Module, example: dict[str, Tensor], open_axes: dict[str, list[int]], opset: int) -> ir.Model:
    """`module` takes the values of `example` as arguments. `opset` is 18 or later.

    The exporter fixes any axis of length 1, also inside the network, so open axes should be at their longest.
    """
    shapes = tuple({axis: "frames" if axis else "batch" for axis in axes} for axes in open_axes.values())
    try:
        # A failure prints the whole graph so far, and torch's own recurrent layers set off a warning.
        with redirect_stderr(io.StringIO()), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The tensor attribute.*_flat_weights", UserWarning)
            program = torch.onnx.export(
                _Positional(module).eval(),
                tuple(example.values()),
                input_names=list(example),
                output_names=[OUTPUT],
                opset_version=opset,
                dynamic_shapes=(shapes,) if any(shapes) else None,
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise KdkitError(f"the student cannot be exported to ONNX: {_first_cause(error)}") from error
    assert program is not None
    _optimise(program)
    for node in program.model.graph.all_nodes():
        # The scopes end with the innermost layer and the operator; a node that the optimiser made may have none.
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        node.metadata_props["layer"] = "".join(scopes[-2:-1]).removeprefix("module").removeprefix(".")
    _name_nodes(program.model)
    return program.model


def at_opset(captured: ir.Model, opset: int) -> onnx.ModelProto:
    """Raises `CannotLower`. The result holds none of the exporter's metadata, which has the paths of source files."""
    model = captured.clone()
    if opset < EXPORTED_OPSET:
        lower(model, opset)
    ir.passes.Sequential(passes.LiftConstantsToInitializersPass(True, 0), passes.NameFixPass())(model)
    _name_nodes(model)
    passes.ClearMetadataAndDocStringPass()(model)
    proto = ir.to_proto(model)
    for value in (*proto.graph.input, *proto.graph.output, *proto.graph.value_info, *proto.graph.initializer):
        del value.metadata_props[:]
    proto.ir_version = onnx.helper.find_min_ir_version_for(proto.opset_import)
    try:
        onnx.checker.check_model(proto, full_check=True)  # holds every node to the opset that the file states
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise CannotLower(str(error).strip().splitlines()[0]) from error
    return proto


def _optimise(program: torch.onnx.ONNXProgram) -> None:
    """The optimiser takes `x + 1e-8` for `x + 0` and drops it, so float additions go through it as `Sum`."""
    nodes = (node for node in program.model.graph.all_nodes() if node.op_type == "Add")
    additions = [node for node in nodes if node.outputs[0].dtype != ir.DataType.INT64]
    for node in additions:
        node.op_type = "Sum"
    program.optimize()
    for node in additions:
        node.op_type = "Add"


class _Positional(nn.Module):
    """The exporter evaluates the annotations of `forward`, which a user's module may import only for type checkers."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *tensors: Tensor) -> Tensor:
        with operators.OnnxOperators():
            return self.module(*tensors)


def _name_nodes(model: ir.Model) -> None:
    """Such as /blocks.0.norm/Mul, and /blocks.0.norm/Mul_1 for the second."""
    seen = Counter[str]()
    for node in model.graph.all_nodes():
        name = f"/{node.metadata_props.get('layer', '')}/{node.op_type}".replace("//", "/")
        node.name = f"{name}_{seen[name]}" if seen[name] else name
        seen[name] += 1


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if not isinstance(error, GuardOnDataDependentSymNode):
        return str(error).strip().partition("\n")[0]
    frames = traceback.extract_tb(error.__traceback__)
    own = next(
        frame
        for frame in reversed(frames)
        if not Path(frame.filename).is_relative_to(_TORCH) and frame.filename != operators.__file__
    )
    return (
        f"what it does at {own.filename}:{own.lineno} depends on the values of its input. "
        "Write that choice with `torch.where` or `torch.cond`"
    )
