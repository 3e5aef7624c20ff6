"""The `tensorrt` deployer."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

import kdkit
from kdkit_deploy.edge import tensorrt_backend
from kdkit_deploy.graphs import write_onnx
from kdkit_deploy.options import ShapeOptions
from kdkit_deploy.tensorrt import instructions
from kdkit_deploy.tensorrt.targets import TARGETS, check_for_target

MODEL, TYPED_MODEL = "model.onnx", "model.fp16.onnx"
SAMPLES_FOR_RANGES = 256
STRESS_FACTOR = 4  # a signer much further from the origin, or much larger, than any in the data

UNTESTED = "kdkit's TensorRT runtime has met no real GPU or Jetson, only stand-ins: run `check` on yours."


class TensorRT(kdkit.Deployer):
    """An ONNX file from which a Jetson, or any NVIDIA GPU, builds its own TensorRT engine."""

    name = "tensorrt"

    class Options(ShapeOptions):
        target: Literal["jetson-nano", "jetson-xavier", "jetson-orin", "host"] = "jetson-nano"
        """Sets the opset and operators allowed. A bundle for an older board also runs on a newer one."""
        precision: Literal["fp16", "fp32", "int8"] = "fp16"
        """INT8 is refused, with the reason."""
        workspace_mb: PositiveInt = 256
        """The memory that building the engine may use for trials."""

        @model_validator(mode="after")
        def _no_int8(self) -> Self:
            if self.precision == "int8" and not TARGETS[self.target].has_int8:
                raise ValueError(f"the GPU of a {self.target} has no INT8, which would run slower than FP16; use fp16")
            if self.precision == "int8":
                raise ValueError("kdkit has no INT8 calibration for TensorRT; use fp16, or onnxruntime or openvino")
            return self

    def convert(self, export: kdkit.Export, folder: Path) -> kdkit.Conversion:
        import onnx

        from kdkit_deploy.tensorrt import half

        options, target = self.options, TARGETS[self.options.target]
        model = write_onnx(export, folder / MODEL, [target.opset], options)
        check_for_target(model, options.target)
        settings: dict[str, Any] = {"workspace_mb": options.workspace_mb, "typed_model": MODEL, "fp16_nodes": None}
        fp32_nodes: list[str] = []
        if options.precision == "fp16":
            fp32_nodes = half.nodes_needing_fp32(model, _range_samples(export))
            onnx.save(half.halved(model, fp32_nodes), folder / TYPED_MODEL)
            settings["typed_model"] = TYPED_MODEL
            if fp32_nodes:
                settings["fp16_nodes"] = sorted({node.name for node in model.graph.node} - set(fp32_nodes))
        inputs = export.input_specs(options.max_batch, options.frame_range(export))
        return kdkit.Conversion(
            model=MODEL,
            backend=kdkit.Edge(tensorrt_backend, settings),
            requires=instructions.requirements(options.target),
            precision=options.precision,
            max_batch=options.max_batch,
            frames=options.frame_range(export),
            details={"target": options.target, "opset": target.opset, "fp32_nodes": fp32_nodes},
            notes=[UNTESTED],
            readme=instructions.trtexec(options, inputs, MODEL, settings["typed_model"], fp32_nodes),
        )

    def stand_in(self, folder: Path, conversion: kdkit.Conversion) -> Any:
        import onnx

        from kdkit_deploy.tensorrt import half

        model = onnx.load(folder / MODEL)
        if conversion.precision == "fp16":
            model = half.halved(model, conversion.details["fp32_nodes"], simulate=True)
        return half.Simulation(model)


def _range_samples(export: kdkit.Export) -> Iterator[dict[str, np.ndarray]]:
    """Real validation samples, then an empty input and one with large values."""
    yield from export.samples("val", SAMPLES_FOR_RANGES)
    for factor in (0, STRESS_FACTOR):
        yield {name: array * factor if array.dtype.kind == "f" else array for name, array in export.example.items()}
