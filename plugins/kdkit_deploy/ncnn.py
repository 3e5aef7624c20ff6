"""The `ncnn` deployer."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import kdkit
from kdkit_deploy.edge import ncnn_backend
from kdkit_deploy.options import CpuOptions, python_package

GRAPH, WEIGHTS = "model.ncnn.param", "model.ncnn.bin"
OPSET = 13  # from opset 18, pnnx writes a network that computes nonsense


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
            if kdkit.import_extra("ncnn", "ncnn").Net().load_param(str(Path(scratch, GRAPH))):
                raise kdkit.KdkitError("ncnn cannot run this student: its own message, above, names the operator")
            for name in (GRAPH, WEIGHTS):
                shutil.copyfile(Path(scratch, name), folder / name)
        backend = kdkit.Edge(ncnn_backend, {"graph": GRAPH, "threads": self.options.threads})
        return kdkit.Conversion(model=WEIGHTS, backend=backend, requires=[python_package("ncnn", "ncnn")])
