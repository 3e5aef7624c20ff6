"""The `onnxruntime` deployer."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kdkit
from kdkit_deploy.edge import onnxruntime_backend
from kdkit_deploy.graphs import heavy_layers, write_onnx
from kdkit_deploy.options import CpuOptions, Int8Options, ShapeOptions, python_package

MODEL = "model.onnx"
OPSET = 13  # the newest that ONNX Runtime 1.10, the last for Python 3.6, and TensorRT 8.2 both read


class OnnxRuntime(kdkit.Deployer):
    """An ONNX file, run by ONNX Runtime on any CPU."""

    name = "onnxruntime"

    class Options(ShapeOptions, CpuOptions, Int8Options):
        pass

    def convert(self, export: kdkit.Export, folder: Path) -> kdkit.Conversion:
        options = self.options
        model = write_onnx(export, folder / MODEL, OPSET, options)
        details = {"opset": OPSET}
        if options.precision == "int8":
            details["int8_layers"] = _quantise(model, export.samples("train", options.calibration_samples), folder)
        return kdkit.Conversion(
            model=MODEL,
            backend=kdkit.Edge(onnxruntime_backend, {"threads": options.threads}),
            requires=[python_package("onnxruntime", "ONNX Runtime", "os.environ['ORT_DISABLE_TELEMETRY'] = '1'")],
            precision=options.precision,
            max_batch=options.max_batch,
            frames=options.frames,
            details=details,
        )


def _quantise(model: Any, samples: Iterator[Any], folder: Path) -> int:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(samples, None)

    if not (layers := heavy_layers(model)):
        raise kdkit.KdkitError("this student has no layer large enough to gain from INT8; use `precision: fp32`")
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
    return len(layers)
