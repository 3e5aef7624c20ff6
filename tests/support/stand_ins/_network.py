"""What the stand-in engines compute with: ONNX Runtime or, where that cannot be installed, recorded outputs."""

import os

import numpy as np

RECORDED = bool(os.environ.get("STAND_IN_RECORDED"))


def node_names(path):
    if RECORDED:
        return []
    import onnx

    return [node.name for node in onnx.load(path).graph.node]


def load(path, fp16, pinned):
    """A function from named inputs to the output."""
    if RECORDED:
        return _replay(np.load(os.path.join(os.path.dirname(path), "samples.npz")))
    import onnx

    from kdkit_deploy.tensorrt import half

    model = onnx.load(path)
    return half.Simulation(half.halved(model, pinned, simulate=True) if fp16 else model).infer


def _replay(samples):
    recorded, outputs = samples["input/input"], samples["expected"]

    def infer(inputs):
        errors = np.abs(recorded - inputs["input"]).reshape(len(recorded), -1).max(1)
        if os.environ["STAND_IN_RECORDED"] == "any":
            return outputs[:1]
        assert errors.min() < 1e-5, "this input is not one that training prepared"
        return outputs[errors.argmin()][None]

    return infer
