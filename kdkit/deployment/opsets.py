"""Lowers an ONNX graph from opset 18, the oldest that PyTorch writes, to one that older runtimes read.

The version converters of onnx and onnxscript fail on these graphs, or leave them at opset 18 without a word.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

EXPORTED_OPSET = 18


class CannotLower(Exception):
    """Its text names the node that needs a newer opset."""


class _Builder:
    """Collects the nodes that replace one node."""

    def __init__(self) -> None:
        self.nodes: list[ir.Node] = []

    def __call__(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        return self.node(op_type, inputs, attributes).outputs[0]

    def node(self, op_type: str, inputs: Sequence[Any], attributes: dict[str, Any], outputs: int = 1) -> ir.Node:
        self.nodes.append(ir.node(op_type, inputs, attributes, num_outputs=outputs))
        return self.nodes[-1]

    def constant(self, value: Any, dtype: Any = np.int64) -> ir.Value:
        return self("Constant", value=ir.tensor(np.array(value, dtype)))


def lower(model: ir.Model, opset: int) -> None:
    """Rewrites the model in place, or raises `CannotLower`."""
    for node in list(model.graph.all_nodes()):
        since, rewrite = _REWRITES.get(node.op_type, (0, None))
        if rewrite and since > opset:
            rewrite(node, build := _Builder())
            _replace(node, build.nodes)
    for node in model.graph.all_nodes():
        _drop_newer_attributes(node, opset)
    model.opset_imports[""] = opset


def _replace(node: ir.Node, nodes: list[ir.Node]) -> None:
    """The last of `nodes` gives the outputs."""
    kept = len(nodes[-1].outputs)
    if any(value.uses() for value in node.outputs[kept:]):
        raise CannotLower(f"node {node.name} has further outputs that are used")
    for new in nodes:
        new.name, new.metadata_props["layer"] = node.name, node.metadata_props.get("layer", "")
    assert node.graph is not None
    ir.convenience.replace_nodes_and_values(node.graph, node, [node], nodes, node.outputs[:kept], nodes[-1].outputs)


def _drop_newer_attributes(node: ir.Node, opset: int) -> None:
    """An attribute that a later opset added can go only if it has its default, which is the older behaviour."""
    if not onnx.defs.has(node.op_type, opset):
        raise CannotLower(f"node {node.name}: {node.op_type} is not in this opset")
    old, new = (onnx.defs.get_schema(node.op_type, version) for version in (opset, EXPORTED_OPSET))
    for name in new.attributes.keys() - old.attributes.keys():
        default = new.attributes[name].default_value
        given = node.attributes.pop(name, None)
        changes_meaning = given is not None and not (
            default.type and given.value == ir.serde.deserialize_attribute(default).value
        )
        if changes_meaning or node.op_type == "RoiAlign":  # whose newer default is not the older behaviour
            raise CannotLower(f"node {node.name}: {node.op_type} has no `{name}` in this opset")


def _attributes(node: ir.Node) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in node.attributes.items()}


def _input(node: ir.Node, position: int) -> Any:
    return node.inputs[position] if position < len(node.inputs) else None


def _known[Fact](node: ir.Node, fact: Fact | None, what: str) -> Fact:
    if fact is None:
        raise CannotLower(f"node {node.name}: {node.op_type} needs {what} to be fixed")
    return fact


def _reduction(node: ir.Node, build: _Builder) -> None:
    """The axes are an attribute rather than an input."""
    attributes, given = _attributes(node), _input(node, 1)
    axes = _known(node, ir.convenience.get_const_tensor(given), "its axes").numpy().ravel().tolist() if given else []
    if axes or not attributes.get("noop_with_empty_axes"):
        build(node.op_type, node.inputs[0], keepdims=attributes.get("keepdims", 1), axes=axes or None)
    else:
        build("Identity", node.inputs[0])


def _split(node: ir.Node, build: _Builder) -> None:
    """Without sizes, the older Split makes equal parts, and the newer one may leave the last part shorter."""
    x, sizes, parts, axis = _input(node, 0), _input(node, 1), len(node.outputs), _attributes(node).get("axis", 0)
    if sizes is None and x.shape is not None and isinstance(length := x.shape[axis], int):
        most = -(-length // parts)
        sizes = build.constant([most] * (parts - 1) + [length - most * (parts - 1)])
    build.node("Split", [x, sizes] if sizes else [x], {"axis": axis}, parts)


def _shape(node: ir.Node, build: _Builder) -> None:
    whole, limits = build("Shape", node.inputs[0]), {"start": 0, "end": 2**31 - 1} | _attributes(node)
    build("Slice", whole, build.constant([limits["start"]]), build.constant([limits["end"]]))


def _reshape(node: ir.Node, build: _Builder) -> None:
    """PyTorch always sets `allowzero`, which matters only for an empty tensor."""
    build("Reshape", *node.inputs)


def _cast_like(node: ir.Node, build: _Builder) -> None:
    build("Cast", node.inputs[0], to=int(_known(node, _input(node, 1).dtype, "its type")))


def _hard_swish(node: ir.Node, build: _Builder) -> None:
    build("Mul", node.inputs[0], build("HardSigmoid", node.inputs[0], alpha=1 / 6, beta=0.5))


def _mish(node: ir.Node, build: _Builder) -> None:
    build("Mul", node.inputs[0], build("Tanh", build("Softplus", node.inputs[0])))


def _triangle(node: ir.Node, build: _Builder) -> None:
    """A mask from each element's distance to the diagonal."""
    x, zero, one = _input(node, 0), build.constant(0), build.constant(1)
    sizes = (build("Gather", build("Shape", x), build.constant(axis)) for axis in (-2, -1))
    rows, columns = (build("Range", zero, size, one) for size in sizes)
    above = build("Sub", columns, build("Unsqueeze", rows, build.constant([1])))
    cleared = build("Less" if _attributes(node).get("upper", 1) else "Greater", above, _input(node, 1) or zero)
    if (dtype := _known(node, x.dtype, "its type")) == ir.DataType.BOOL:
        build("And", x, build("Not", cleared))
    else:
        build("Where", cleared, build.constant(0, dtype.numpy()), x)


def _layer_norm(node: ir.Node, build: _Builder) -> None:
    """Spelt as the pattern that ONNX Runtime and TensorRT fuse into one layer again."""
    x, attributes = _input(node, 0), _attributes(node)
    first, dtype = attributes.get("axis", -1), _known(node, x.dtype, "its type").numpy()
    axes = list(range(first if first < 0 else first - len(_known(node, x.shape, "its rank")), 0))
    centred = build("Sub", x, build("ReduceMean", x, axes=axes))
    variance = build("ReduceMean", build("Pow", centred, build.constant(2, dtype)), axes=axes)
    deviation = build("Sqrt", build("Add", variance, build.constant(attributes.get("epsilon", 1e-5), dtype)))
    scaled = build("Mul", build("Div", centred, deviation), node.inputs[1])
    if bias := _input(node, 2):
        build("Add", scaled, bias)


_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
_REWRITES: dict[str, tuple[int, Callable[[ir.Node, _Builder], None] | None]] = {
    "HardSwish": (14, _hard_swish),
    "Reshape": (14, _reshape),
    "Trilu": (14, _triangle),
    "CastLike": (15, _cast_like),
    "Shape": (15, _shape),
    "LayerNormalization": (17, _layer_norm),
    "Mish": (18, _mish),
    "Split": (18, _split),
    **{f"Reduce{name}": (18, _reduction) for name in _REDUCTIONS},
}
"""For each operator: the opset that gave it its present form, and how it is written before that."""
