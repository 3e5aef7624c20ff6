"""ONNX files as the runtimes are given them."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import kdkit
from kdkit_deploy.edge.onnxruntime_backend import open_session

if TYPE_CHECKING:
    import onnx

# A layer with fewer weights than this gains nothing from INT8, and such layers are where it loses most.
FEWEST_WEIGHTS_QUANTISED = 4096


def write_onnx(export: kdkit.Export, path: Path, opset: int, options: Any) -> onnx.ModelProto:
    """With constants folded and no vendor's operators: older parsers need weights and shapes as initializers."""
    import onnx
    import onnxruntime

    exported = export.onnx(path, opset, options.max_batch, options.frames)
    basic = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    open_session(exported.SerializeToString(), graph_optimization_level=basic, optimized_model_filepath=str(path))
    model = onnx.load(path)
    # ONNX Runtime lists every domain that it knows, and may raise the IR version.
    del model.opset_import[:]
    model.opset_import.extend(exported.opset_import)
    model.ir_version = exported.ir_version
    model = onnx.shape_inference.infer_shapes(model)
    onnx.save(model, path)
    return model


def heavy_layers(model: onnx.ModelProto) -> list[str]:
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in model.graph.initializer}
    return [
        node.name
        for node in model.graph.node
        if node.op_type in ("Conv", "Gemm", "MatMul") and sizes.get(node.input[1], 0) >= FEWEST_WEIGHTS_QUANTISED
    ]
