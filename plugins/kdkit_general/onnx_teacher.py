"""An ONNX file as a teacher."""

import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

import kdkit

_KEEPS_VALUES = ("Identity", "Cast", "Flatten", "Reshape", "Squeeze", "Dropout")
_FLOATS = (1, 10, 11)  # ONNX's numbers for float32, float16 and float64


class OnnxTeacher(kdkit.Teacher):
    """A model in an ONNX file, run by ONNX Runtime on the CPU. A final softmax or sigmoid is left off."""

    name = "onnx"
    pretrained = True

    class Options(kdkit.Options):
        path: Path
        """Its first float output gives the logits, and what goes into its last product gives the pooled features."""

    def __init__(self, options: Any, data: kdkit.DataSpec) -> None:
        super().__init__(options, data)
        import onnx
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = torch.get_num_threads(), 3
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")  # PyTorch needs the cores next
        try:
            model = onnx.load(options.path, "protobuf")
            self._outputs, self._is_cut = _logits_and_pooled(model.graph, data.task_kind)
            del model.graph.output[:]
            model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._outputs)
            content = model.SerializeToString()
            self._session = onnxruntime.InferenceSession(content, settings, providers=["CPUExecutionProvider"])
        except Exception as error:  # protobuf, onnx and the runtime each have exceptions of their own
            raise kdkit.KdkitError(f"{options.path} cannot be run as an ONNX model: {error}") from error
        # Its weights may lie in files beside it, which the path's fingerprint does not cover.
        self.register_buffer("digest", torch.tensor(list(hashlib.sha256(content).digest()), dtype=torch.uint8))
        self._weights = sum(math.prod(tensor.dims) for tensor in model.graph.initializer)
        kinds = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
        self._inputs = {i.name: onnx.helper.tensor_dtype_to_np_dtype(kinds[i.name]) for i in self._session.get_inputs()}
        rows, *shape = self._session.get_inputs()[0].shape or [None]
        self._rows = rows if isinstance(rows, int) else None
        self._channels_last = "size" in data.rendering and len(shape) == 3 and shape[2] == 3 != shape[0]
        sides = shape[:2] if self._channels_last else shape[1:]
        if len(shape) == 3 and all(isinstance(side, int) for side in sides):
            self.rendering = data.rendering_for({"size": sides[0] if sides[0] == sides[1] else sides})

    def parameter_count(self) -> int:
        return self._weights

    def forward(self, batch: kdkit.Batch) -> kdkit.Output:
        given = batch.inputs if isinstance(batch.inputs, dict) else {next(iter(self._inputs)): batch.inputs}
        if lacking := [name for name in self._inputs if name not in given]:
            raise kdkit.KdkitError(f"{self.options.path} takes {kdkit.first_few(lacking)}, which the data lacks")
        arrays = {name: given[name].cpu().numpy().astype(dtype) for name, dtype in self._inputs.items()}
        if self._channels_last:
            arrays = {name: array.transpose(0, 2, 3, 1) for name, array in arrays.items()}
        size, parts = len(batch), []
        for start in range(0, size, step := self._rows or size):
            rows = np.arange(start, start + step).clip(max=size - 1)  # a fixed batch is filled up with the last sample
            try:
                parts.append(self._session.run(self._outputs, {name: array[rows] for name, array in arrays.items()}))
            except Exception as error:
                raise kdkit.KdkitError(f"{self.options.path} does not take this data's inputs: {error}") from error
        logits, *pooled = (
            torch.from_numpy(np.concatenate(part)[:size]).to(batch.target.device) for part in zip(*parts, strict=True)
        )
        logits = logits.flatten(1) if self._is_cut and logits.dim() > 1 else logits
        return kdkit.Output(logits, {"pooled": kdkit.as_vector(pooled[0] if pooled else logits)}).float()


def _logits_and_pooled(graph: Any, task_kind: str) -> tuple[list[str], bool]:
    """Their names in the graph, and whether an activation is left off."""
    makers = {name: node for node in graph.node for name in node.output}
    floats = [output.name for output in graph.output if output.type.tensor_type.elem_type in _FLOATS]
    logits = floats[0] if floats else graph.output[0].name

    def maker(name: str) -> Any:
        while name in makers and makers[name].op_type in _KEEPS_VALUES:
            name = makers[name].input[0]
        return makers.get(name)

    node = maker(logits)
    activations = {"classes": ("Softmax", "LogSoftmax", "Sigmoid"), "labels": ("Sigmoid",)}.get(task_kind, ())
    if is_cut := node is not None and node.op_type in activations:
        node = maker(logits := node.input[0])
    if node is not None and node.op_type == "Add":  # a product's bias
        node = next((makers[name] for name in node.input if name in makers), None)
    return [logits, node.input[0]] if node is not None and node.op_type in ("Gemm", "MatMul") else [logits], is_cut
