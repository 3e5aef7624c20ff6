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
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules import common as rules
from torch import Tensor, fx, nn
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from kdkit.deployment import operators
from kdkit.deployment.export import OUTPUT
from kdkit.deployment.opsets import EXPORTED_OPSET, CannotLower, lower
from kdkit.errors import KdkitError

_TORCH = Path(torch.__file__).parent
# onnxscript's default rules also drop `+ 1e-8` and `* (1 - 1e-6)` as if they did nothing, and merge clips wrongly.
_EXACT_REWRITES = [
    rules.cast_constant_of_shape_rule,
    rules.cast_constant_of_shape_without_value_rule,
    rules.collapse_slice_rule,
    rules.collapse_slice2_rule,
    rules.materialize_reshape_shape_rule,
    rules.no_op_cast_rule,
    rules.no_op_expand_rule,
    rules.no_op_transpose_rule,
    rules.reshape_reshape_rule,
    rules.squeeze_reshape_1d_rule,
    rules.transpose_transpose_rule,
    rules.unsqueeze_unsqueeze_rule,
    rules.no_op_static_scatter_nd_rule,
    rules.no_op_dynamic_scatter_nd_rule,
    rules.dropout_inference_rule,
    rules.fuse_pad_into_conv_rule,
    rules.fuse_batchnorm_into_conv_rule,
    rules.fuse_batchnorm_into_conv_transpose_rule,
    rules.fuse_batchnorm_into_gemm_rule,
    rules.remove_optional_bias_from_conv_rule,
]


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
        assert program is not None
        _optimise(passes.InlinePass()(program.model).model)
    except (torch.onnx.OnnxExporterError, ir.passes.PassError, RuntimeError) as error:
        raise KdkitError(
            f"the student cannot be exported to ONNX: {_failing_layer(error)}{_first_cause(error)}"
        ) from error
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


def _optimise(model: ir.Model) -> None:
    for _ in range(2):  # each can open the way for the other
        optimizer.fold_constants(model, onnx_shape_inference=True)
        rewriter.rewrite(model, _EXACT_REWRITES)
    tidying = ir.passes.Sequential(
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.OutputFixPass(),
        passes.NameFixPass(),
    )
    tidying(model)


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


def _failing_layer(error: BaseException | None) -> str:
    """The exporter's messages name an operator at most, but its frames hold the node that it was translating."""
    while error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if isinstance(node := frame.f_locals.get("node"), fx.Node) and (stack := node.meta.get("nn_module_stack")):
                layer = list(stack.values())[-1][0].removeprefix("module").removeprefix(".")
                return f"{node.target} in {f'the layer {layer}' if layer else 'its own `forward`'}: "
        error = error.__cause__
    return ""


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if not isinstance(error, GuardOnDataDependentSymNode):
        return " ".join(str(error).strip().split("\n")[: 2 if str(error).partition("\n")[0].endswith(":") else 1])
    frames = traceback.extract_tb(error.__traceback__)
    own = next(
        frame
        for frame in reversed(frames)
        if not Path(frame.filename).is_relative_to(_TORCH) and frame.filename != operators.__file__
    )
    return (
        f"what it does at {own.filename}:{own.lineno} depends on the values of its input. "
        "Write a choice with `torch.where` or `torch.cond`, "
        "and put a check under `if not torch.compiler.is_exporting()`"
    )
