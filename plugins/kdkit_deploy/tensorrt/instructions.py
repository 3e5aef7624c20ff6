"""The commands that a person runs on the board: installing what is missing, and trtexec."""

from typing import Any

import kdkit
from kdkit_deploy.tensorrt.targets import TARGETS

_WITH_CUDA = "PATH=/usr/local/cuda/bin:$PATH CUDA_ROOT=/usr/local/cuda"
# JetPack 4 has Python 3.6 and NumPy 1.13, and JetPack 5 has 3.8 and 1.17; later pycudas need newer ones. Nothing here
# may fetch another NumPy. So the build uses the system's: the variable, whose 0 does turn isolation off, stands in for
# a flag that pip 9 lacks. And --no-deps keeps Ubuntu's pip 9 from compiling one for pytools, which `pycuda.driver`
# does not import.
_OLD_PYCUDA = (
    f"{_WITH_CUDA} PIP_NO_BUILD_ISOLATION=0 python3 -m pip install --no-deps "
    """'pycuda==2022.1; python_version < "3.8"' 'pycuda==2022.2.2; python_version == "3.8"'  # JetPack 4 and 5"""
)
_NEW_PYCUDA = f"""{_WITH_CUDA} python3 -m pip install 'pycuda; python_version > "3.8"'  # JetPack 6 and later"""
_FIXES = {
    "jetson": (
        "sudo apt-get install nvidia-jetpack  # a virtual environment also needs --system-site-packages\n"
        "# TensorRT comes with JetPack, so a newer one needs a newer JetPack: 4.6.1 has 8.2, 5.1 has 8.5, 6.0 has 8.6",
        "sudo apt-get install python3-pip python3-dev python3-numpy python3-setuptools python3-wheel build-essential\n"
        f"{_OLD_PYCUDA}\n{_NEW_PYCUDA}",
        "sudo usermod -aG video $USER  # once pycuda is there; then log in again",
    ),
    "host": (
        "python3 -m pip install --upgrade tensorrt",
        "python3 -m pip install pycuda  # needs the CUDA toolkit",
        "nvidia-smi  # once pycuda is there; if this shows no GPU, install NVIDIA's driver",
    ),
}
_TENSORRT_PROBE = """import sys, tensorrt
found = tensorrt.__version__
if [int(part) for part in found.split(".")[:2]] < {least}:
    sys.exit(found + " is too old: a bundle for {target} needs {version}{otherwise}")
print(found)"""
_PROBES = {
    "pycuda": "import pycuda.driver; print(pycuda.VERSION_TEXT)",
    "a GPU": "import pycuda.driver as cuda; cuda.init(); print(cuda.Device(0).name())",
}


def requirements(target: str) -> list[kdkit.Requirement]:
    fixes = _FIXES[target.partition("-")[0]]
    version, oldest = TARGETS[target].tensorrt, TARGETS["jetson-nano"].tensorrt
    otherwise = "" if version == oldest else f", and one for jetson-nano needs {oldest}"
    least = list(map(int, version.split(".")))
    probes = {"TensorRT": _TENSORRT_PROBE.format(least=least, target=target, version=version, otherwise=otherwise)}
    probes |= _PROBES
    return [kdkit.Requirement(what, probe, fix) for (what, probe), fix in zip(probes.items(), fixes, strict=True)]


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
