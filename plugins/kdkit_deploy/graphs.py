"""ONNX files as the runtimes are given them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import kdkit
from kdkit_deploy.edge.onnxruntime_backend import open_session

if TYPE_CHECKING:
    import onnx

# A layer with fewer weights than this gains nothing from INT8, and such layers are where it loses most.
FEWEST_WEIGHTS_QUANTISED = 4096


def write_onnx(export: kdkit.Export, path: Path, opsets: Sequence[int], options: Any) -> onnx.ModelProto:
    """With constants folded and no vendor's operators: older parsers need weights and shapes as initializers."""
    import onnx
    import onnxruntime

    exported = export.onnx(path, opsets, options.max_batch, options.frame_range(export))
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


def opset_of(model: onnx.ModelProto) -> int:
    return max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


def layers_to_quantise(weight_counts: dict[str, int]) -> list[str]:
    """From each product or convolution's number of weights, in the order that they run."""
    large = [name for name, count in weight_counts.items() if count >= FEWEST_WEIGHTS_QUANTISED]
    # The first sees the raw input's outliers, for which one 8-bit range is too coarse.
    if not large[1:]:
        raise kdkit.KdkitError("this student has no layer large enough to gain from INT8; use `precision: fp32`")
    return large[1:]
