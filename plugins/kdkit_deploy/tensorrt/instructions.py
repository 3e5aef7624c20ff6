"""The commands that a person runs on the board: installing what is missing, and trtexec."""

from typing import Any

import kdkit

# 2022.1 is the last release for the Nano's Python 3.6.
_PYCUDA = """python3 -m pip install 'pycuda<=2022.1; python_version < "3.7"' 'pycuda; python_version >= "3.7"'"""
_FIXES = {
    "jetson": (
        "sudo apt-get install nvidia-jetpack  # a virtual environment also needs --system-site-packages",
        "sudo apt-get install python3-pip python3-dev build-essential\n"
        f"PATH=/usr/local/cuda/bin:$PATH CUDA_ROOT=/usr/local/cuda {_PYCUDA}",
        "sudo usermod -aG video $USER  # once pycuda is there; then log in again",
    ),
    "host": (
        "python3 -m pip install tensorrt",
        "python3 -m pip install pycuda  # needs the CUDA toolkit",
        "nvidia-smi  # once pycuda is there; if this shows no GPU, install NVIDIA's driver",
    ),
}
_PROBES = {
    "TensorRT": "import tensorrt; print(tensorrt.__version__)",
    "pycuda": "import pycuda.driver; print(pycuda.VERSION_TEXT)",
    "a GPU": "import pycuda.driver as cuda; cuda.init(); print(cuda.Device(0).name())",
}


def requirements(target: str) -> list[kdkit.Requirement]:
    fixes = _FIXES[target.partition("-")[0]]
    return [kdkit.Requirement(what, probe, fix) for (what, probe), fix in zip(_PROBES.items(), fixes, strict=True)]


def trtexec(options: Any, inputs: list[dict[str, Any]], model: str, typed_model: str, fp32_nodes: list[str]) -> str:
    shapes = [
        f"--{flag}Shapes=" + ",".join(f"{spec['name']}:{'x'.join(map(str, spec[key]))}" for spec in inputs)
        for flag, key in (("min", "min_shape"), ("opt", "shape"), ("max", "max_shape"))
        if options.max_batch > 1 or options.frames
    ]
    precision = ["--fp16"] if options.precision == "fp16" else []
    pinned = []
    if fp32_nodes:
        layers = ",".join(f"{node}:fp32" for node in fp32_nodes)
        pinned = ["--precisionConstraints=prefer", f"'--layerPrecisions={layers}'", f"'--layerOutputTypes={layers}'"]
    pool = f"--memPoolSize=workspace:{options.workspace_mb}"  # a bare number: 10.3 reads "256MiB" as 256 bytes
    versions = {
        "8.2" + (", in FP32: its trtexec cannot keep single layers out of FP16" if pinned else ""): [
            f"--onnx={model}",
            *([] if pinned else precision),
            f"--workspace={options.workspace_mb}",
        ],
        "8.5 to 10": [f"--onnx={model}", *precision, *pinned, pool],
        "11": [f"--onnx={typed_model}", pool],
    }
    lines = [
        f"    # TensorRT {version}\n    trtexec {' '.join([*flags, *shapes])} --noTF32 --saveEngine=model.engine"
        for version, flags in versions.items()
    ]
    heading = (
        "The first command that needs the engine builds it, which can take minutes, and keeps it in `engines/`.\n"
        "The equivalent with `trtexec`, which is on the PATH or in /usr/src/tensorrt/bin:\n"
    )
    return "\n".join([heading, *lines])
