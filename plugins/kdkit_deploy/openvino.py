"""The `openvino` deployer."""

import contextlib
import io
import logging
import math
from pathlib import Path
from typing import Any

import kdkit
from kdkit_deploy.edge import openvino_backend
from kdkit_deploy.graphs import layers_to_quantise, write_onnx
from kdkit_deploy.options import CpuOptions, Int8Options, ShapeOptions, python_package

GRAPH, WEIGHTS = "model.xml", "model.bin"
OPSETS = (17, 18)


class OpenVino(kdkit.Deployer):
    """OpenVINO's own format, for Intel and Arm CPUs."""

    name = "openvino"

    class Options(ShapeOptions, CpuOptions, Int8Options):
        pass

    def convert(self, export: kdkit.Export, folder: Path) -> kdkit.Conversion:
        options, openvino = self.options, kdkit.import_extra("openvino", "openvino")
        graph = write_onnx(export, folder / "model.onnx", OPSETS, options)
        (folder / "model.onnx").unlink()
        try:
            model = openvino.Core().read_model(graph.SerializeToString())
        except RuntimeError as error:
            raise kdkit.KdkitError(f"OpenVINO cannot read the student: {error}") from error
        if options.precision == "int8":
            model = _quantise(model, list(export.samples("train", options.calibration_samples)))
        openvino.save_model(model, folder / GRAPH, compress_to_fp16=False)
        return kdkit.Conversion(
            model=WEIGHTS,
            backend=kdkit.Edge(openvino_backend, {"graph": GRAPH, "threads": options.threads}),
            requires=[python_package("openvino", "OpenVINO", "os.environ['OPENVINO_TELEMETRY_OPTOUT'] = '1'")],
            precision=options.precision,
            max_batch=options.max_batch,
            frames=options.frame_range(export),
        )


def _quantise(model: Any, samples: list[Any]) -> Any:
    nncf = kdkit.import_extra("nncf", "openvino")
    nncf.set_log_level(logging.ERROR)
    # Its default range is the mean of the samples' extremes, which clips every unusual sample.
    extremes = kdkit.import_extra("nncf.quantization.range_estimator", "openvino").RangeEstimatorParametersSet.MINMAX
    with contextlib.redirect_stdout(io.StringIO()):  # its progress bars would spoil `--json`
        return nncf.quantize(
            model,
            nncf.Dataset(samples),
            subset_size=len(samples),
            preset=nncf.QuantizationPreset.MIXED,
            ignored_scope=nncf.Scope(names=_left_in_float(model), validate=False),
            advanced_parameters=nncf.AdvancedQuantizationParameters(activations_range_estimator_params=extremes),
        )


def _left_in_float(model: Any) -> list[str]:
    def weights(operation: Any) -> int:
        sources = (value.get_node() for value in operation.input_values())
        return max((math.prod(node.shape) for node in sources if node.get_type_name() == "Constant"), default=0)

    operations = {operation.get_friendly_name(): operation for operation in model.get_ordered_ops()}
    products = {name: op for name, op in operations.items() if op.get_type_name() in ("MatMul", "Convolution")}
    return sorted(set(operations) - set(layers_to_quantise({name: weights(op) for name, op in products.items()})))
