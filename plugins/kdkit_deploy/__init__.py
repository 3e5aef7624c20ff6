"""Deployers for ONNX Runtime, TensorRT, OpenVINO and ncnn."""

import kdkit


@kdkit.hookimpl
def kdkit_deployers() -> list[type[kdkit.Deployer]]:
    from kdkit_deploy.ncnn import Ncnn
    from kdkit_deploy.onnxruntime import OnnxRuntime
    from kdkit_deploy.openvino import OpenVino
    from kdkit_deploy.tensorrt.deployer import TensorRT

    return [OnnxRuntime, TensorRT, OpenVino, Ncnn]
