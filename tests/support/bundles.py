"""Bundles as a device meets them: copied elsewhere, and run by a Python that has neither torch nor kdkit."""

import os
import subprocess
import sys
from pathlib import Path

from support.runs import ROOT

STAND_INS = str(Path(__file__).with_name("stand_ins"))
GENERATIONS = ["8.2", "8.5", "10", "11"]

_WITHOUT_TRAINING_CODE = (
    "import os, runpy, sys; sys.modules.update(torch=None, kdkit_skeleton=None, kdkit_general=None);"
    "'STAND_IN_TENSORRT' in os.environ or sys.modules.update(kdkit=None);"  # the stand-in borrows the FP16 simulation
    "sys.argv.pop(0); sys.path.insert(0, sys.argv[0][:-7]); runpy.run_path(sys.argv[0], run_name='__main__')"
)


def run_py(bundle, *arguments, python=None, **environment):
    start = [python] if python else [sys.executable, "-c", _WITHOUT_TRAINING_CODE]
    command = [*start, str(Path(bundle, "run.py")), *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, encoding="utf-8")


def tool_folder(name):
    """Where .ci/edge-test-tools puts it."""
    return ROOT / ".venv" / name
