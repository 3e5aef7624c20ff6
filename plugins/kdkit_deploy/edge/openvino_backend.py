"""Runs a bundle with OpenVINO, on the CPU."""

import os
import threading
from typing import Any, Dict

import numpy as np

os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")  # it reports usage to its vendor unless told not to


class Backend:
    def __init__(self, folder: str, manifest: Dict[str, Any]) -> None:
        import openvino

        graph, threads = (manifest["backend"]["settings"][key] for key in ("graph", "threads"))
        # Left alone, it drops to 16 bits on processors that have them, which is not what was checked.
        config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
        compiled = openvino.Core().compile_model(os.path.join(folder, graph), "CPU", config)
        self._request = compiled.create_infer_request()
        self._lock = threading.Lock()
        self._description = "OpenVINO {}, CPU, threads: {}".format(openvino.__version__.split("-")[0], threads)

    def infer(self, inputs: Dict[str, np.ndarray]) -> np.ndarray:
        with self._lock:
            return self._request.infer(inputs)[0]

    def describe(self) -> str:
        return self._description
