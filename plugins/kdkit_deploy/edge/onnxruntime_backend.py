"""Runs a bundle with ONNX Runtime, on the CPU."""

import os
from typing import Any, Dict

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it reports usage to its vendor unless told not to


def open_session(model: Any, threads: int = 1, **settings: Any) -> Any:
    """`model` is a path or bytes; `settings` are attributes of `SessionOptions`."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    for name, value in dict(settings, intra_op_num_threads=threads, log_severity_level=3).items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Backend:
    def __init__(self, folder: str, manifest: Dict[str, Any]) -> None:
        self._threads = manifest["backend"]["settings"]["threads"]
        self._session = open_session(os.path.join(folder, manifest["model"]), self._threads)

    def infer(self, inputs: Dict[str, np.ndarray]) -> np.ndarray:
        return self._session.run(None, inputs)[0]

    def describe(self) -> str:
        import onnxruntime

        return "ONNX Runtime {}, CPU, threads: {}".format(onnxruntime.__version__, self._threads)
