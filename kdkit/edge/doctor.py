"""What this machine lacks to run a bundle. It imports neither NumPy nor the backend's libraries: either may crash."""

import os
import platform
import shlex
import signal
import subprocess
import sys
import sysconfig
from typing import Any, Dict, List

from .manifest import read_manifest

_NUMPY = {
    "what": "NumPy",
    "probe": "import numpy; print(numpy.__version__)",
    "fix": "sudo apt-get install python3-numpy  # or: python3 -m pip install numpy",
}
_PIP = "python3 -m pip"
_OLD_NUMPY = "python3 -m pip install numpy==1.19.4  # the 1.19.5 wheel cannot run on a Jetson with JetPack 4"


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
        return dict(finding, found="importing it kills Python with an illegal instruction", fix=_here(_OLD_NUMPY))
    return finding if finding["ok"] else dict(finding, fix=_here(requirement["fix"]))


def _here(fix: str) -> str:
    """The commands as they must be typed for this Python."""
    managed = os.path.exists(os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED"))
    if _PIP in fix and managed and sys.prefix == sys.base_prefix:  # pip refuses to touch such a system
        return "python3 -m venv --system-site-packages ~/edge && . ~/edge/bin/activate\n" + fix
    return fix.replace(_PIP, shlex.quote(sys.executable) + " -m pip")
