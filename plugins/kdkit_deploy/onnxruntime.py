"""The `onnxruntime` deployer."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

import kdkit
from kdkit_deploy.edge import onnxruntime_backend
from kdkit_deploy.graphs import layers_to_quantise, opset_of, write_onnx
from kdkit_deploy.options import CpuOptions, Int8Options, ShapeOptions, python_package

MODEL = "model.onnx"
# The oldest that can hold the student. 13 is the newest that ONNX Runtime 1.10, the last for Python 3.6, reads well.
OPSETS = (13, 17, 18)


class OnnxRuntime(kdkit.Deployer):
    """An ONNX file, run by ONNX Runtime on any CPU."""

    name = "onnxruntime"

    class Options(ShapeOptions, CpuOptions, Int8Options):
        opset: Annotated[int, Field(ge=13, le=22)] | None = None
        """By default the first of 13, 17 and 18 that can hold the student."""

    def convert(self, export: kdkit.Export, folder: Path) -> kdkit.Conversion:
        options = self.options
        model = write_onnx(export, folder / MODEL, [options.opset] if options.opset else OPSETS, options)
        if options.precision == "int8":
            _quantise(model, export.samples("train", options.calibration_samples), folder)
        return kdkit.Conversion(
            model=MODEL,
            backend=kdkit.Edge(onnxruntime_backend, {"threads": options.threads}),
            requires=[python_package("onnxruntime", "ONNX Runtime", "os.environ['ORT_DISABLE_TELEMETRY'] = '1'")],
            precision=options.precision,
            max_batch=options.max_batch,
            frames=options.frame_range(export),
            details={"opset": opset_of(model)},
        )


def _quantise(model: Any, samples: Iterator[Any], folder: Path) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(samples, None)

    sizes = {tensor.name: math.prod(tensor.dims) for tensor in model.graph.initializer}
    products = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    layers = layers_to_quantise({node.name: sizes.get(node.input[1], 0) for node in products})
    logging.disable(logging.WARNING)  # it advises the pre-processing that `write_onnx` has done
    try:
        quantization.quantize_static(
            model,
            folder / MODEL,
            Reader(),
            nodes_to_quantize=layers,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=True,  # full 8-bit weights saturate on x86 without VNNI, so results would differ by device
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm", "MatMul"]},
        )
    finally:
        logging.disable(logging.NOTSET)
