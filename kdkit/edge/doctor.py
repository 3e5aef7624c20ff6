"""What this machine lacks to run a bundle. It imports neither NumPy nor the backend's libraries: either may crash."""

import platform
import signal
import subprocess
import sys
from typing import Any, Dict, List

from .manifest import read_manifest

_NUMPY = {
    "what": "NumPy",
    "probe": "import numpy; print(numpy.__version__)",
    "fix": "sudo apt-get install python3-numpy  # or: python3 -m pip install numpy",
}
_ILLEGAL_INSTRUCTION = "python3 -m pip install numpy==1.19.4  # the 1.19.5 wheel cannot run on a Jetson with JetPack 4"


def doctor(folder: str) -> Dict[str, Any]:
    manifest = read_manifest(folder)
    findings: List[Dict[str, Any]] = [
        {"what": "Python", "ok": True, "found": "{} on {}".format(platform.python_version(), platform.machine())},
        {"what": "checksums", "ok": True, "found": "{} files intact".format(len(manifest["checksums"]))},
    ]
    findings += [probe(requirement) for requirement in [_NUMPY, *manifest["backend"]["requires"]]]
    return {"ok": all(finding["ok"] for finding in findings), "findings": findings, "notes": manifest["notes"]}


def probe(requirement: Dict[str, str]) -> Dict[str, Any]:
    """Runs the requirement's test in a child, which may die without taking this process with it."""
    child = subprocess.run(
        [sys.executable, "-c", "import sys; del sys.path[0]\n" + requirement["probe"]],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    lines = (child.stderr if child.returncode else child.stdout).decode(errors="replace").strip().splitlines()
    finding = {"what": requirement["what"], "ok": child.returncode == 0, "found": lines[-1] if lines else ""}
    if child.returncode == -signal.SIGILL:
        return dict(finding, found="importing it kills Python with an illegal instruction", fix=_ILLEGAL_INSTRUCTION)
    return finding if finding["ok"] else dict(finding, fix=requirement["fix"])
