"""Runs a bundle with ncnn, on the CPU."""

import os
from typing import Any, Dict

import numpy as np

# ncnn turns these on wherever the processor has them, which is not what was checked.
_SIXTEEN_BITS = ("use_fp16_packed", "use_fp16_storage", "use_fp16_arithmetic", "use_bf16_packed", "use_bf16_storage")


class Backend:
    def __init__(self, folder: str, manifest: Dict[str, Any]) -> None:
        import ncnn

        settings = manifest["backend"]["settings"]
        self._ncnn = ncnn
        self._shape = manifest["output"]["shape"]
        self._net = net = ncnn.Net()
        net.opt.num_threads = settings["threads"]
        net.opt.use_vulkan_compute = False
        for option in _SIXTEEN_BITS:
            if hasattr(net.opt, option):
                setattr(net.opt, option, False)
        graph, weights = (os.path.join(folder, name) for name in (settings["graph"], manifest["model"]))
        if net.load_param(graph) or net.load_model(weights):
            raise RuntimeError("ncnn cannot load {}; its message is above".format(graph))

    def infer(self, inputs: Dict[str, np.ndarray]) -> np.ndarray:
        with self._net.create_extractor() as extractor:  # one for each call, so threads share only the weights
            for number, array in enumerate(inputs.values()):
                extractor.input("in{}".format(number), self._ncnn.Mat(array[0]).clone())  # it has no batch axis
            failed, output = extractor.extract("out0")
            if failed:
                raise RuntimeError("ncnn failed with code {}".format(failed))
            return np.array(output).reshape(self._shape)

    def describe(self) -> str:
        return "ncnn {}, CPU, threads: {}".format(self._ncnn.__version__, self._net.opt.num_threads)
