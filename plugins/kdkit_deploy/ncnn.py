"""The `ncnn` deployer."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import kdkit
from kdkit_deploy.edge import ncnn_backend
from kdkit_deploy.options import CpuOptions, python_package

GRAPH, WEIGHTS = "model.ncnn.param", "model.ncnn.bin"
OPSET = 13  # from opset 18, pnnx writes a network that computes nonsense

_TRIAL = """
import json, runpy, sys, numpy
backend = runpy.run_path(sys.argv[1])["Backend"](".", json.loads(sys.argv[2]))
numpy.save("output.npy", backend.infer(dict(numpy.load("inputs.npz"))))
"""


class Ncnn(kdkit.Deployer):
    """ncnn's own format, for Arm boards such as the Raspberry Pi."""

    name = "ncnn"
    Options = CpuOptions

    def convert(self, export: kdkit.Export, folder: Path) -> kdkit.Conversion:
        converter = kdkit.import_extra("pnnx", "ncnn").EXEC_PATH
        if whole := [name for name, array in export.example.items() if array.dtype != "float32"]:
            raise kdkit.KdkitError(f"ncnn takes float32 inputs alone, which `{whole[0]}` is not")
        shapes = ",".join(str(list(array.shape)).replace(" ", "") for array in export.example.values())
        with tempfile.TemporaryDirectory() as scratch:
            export.onnx(Path(scratch, "model.onnx"), OPSET)
            command = [converter, "model.onnx", f"inputshape={shapes}", "fp16=0"]
            log = subprocess.run(command, cwd=scratch, capture_output=True).stderr.decode(errors="replace")
            if not Path(scratch, WEIGHTS).is_file():
                raise kdkit.KdkitError(f"pnnx could not convert the student:\n{log[-1000:]}")
            # pnnx succeeds even so, and the result then computes nonsense or crashes.
            left = re.findall(r"^(?:\w+\.|\w+::)\S+", Path(scratch, GRAPH).read_text(encoding="utf-8"), re.MULTILINE)
            if faults := sorted({*left, *re.findall(r"^.*(?:not supported|unsupported).*$", log, re.MULTILINE)}):
                raise kdkit.KdkitError(f"ncnn cannot run this student: {kdkit.first_few(faults, 3)}")
            _try_once(export, Path(scratch), settings := {"graph": GRAPH, "threads": self.options.threads})
            for name in (GRAPH, WEIGHTS):
                shutil.copyfile(Path(scratch, name), folder / name)
        backend = kdkit.Edge(ncnn_backend, settings)
        return kdkit.Conversion(model=WEIGHTS, backend=backend, requires=[python_package("ncnn", "ncnn")])


def _try_once(export: kdkit.Export, folder: Path, settings: dict[str, Any]) -> None:
    """In another process, since a graph that pnnx has got wrong can crash ncnn."""
    kdkit.import_extra("ncnn", "ncnn")
    expected = export.reference(export.example)
    np.savez(folder / "inputs.npz", *export.example.values())
    manifest = {"model": WEIGHTS, "output": {"shape": expected.shape}, "backend": {"settings": settings}}
    command = [sys.executable, "-c", _TRIAL, str(ncnn_backend.__file__), json.dumps(manifest)]
    if (trial := subprocess.run(command, cwd=folder, capture_output=True)).returncode:
        lines = trial.stderr.decode(errors="replace").strip().splitlines() or ["it crashes"]
        raise kdkit.KdkitError(f"ncnn cannot run this student: {lines[0 if trial.returncode < 0 else -1]}")
    if not np.linalg.norm(np.load(folder / "output.npy") - expected) <= 0.01 * np.linalg.norm(expected) + 1e-5:
        raise kdkit.KdkitError("ncnn cannot run this student: pnnx converts it to a network with other outputs")
