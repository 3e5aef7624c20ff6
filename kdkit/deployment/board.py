"""Copies a bundle to a board with the system's ssh, and checks and times it there."""

import json
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from kdkit.edge.manifest import MANIFEST, read_manifest
from kdkit.errors import KdkitError
from kdkit.progress import say

_HOST = re.compile(r"(\w[\w.-]*@)?[\w:][\w.:%-]*")  # never an option, and nothing that a shell would read
_SSH_FAILED = 255


@dataclass(frozen=True)
class Board:
    host: str
    ssh_options: Sequence[str] = ()
    python: str = "python3"

    def reach(self) -> None:
        """Fails now, rather than after the bundle is built."""
        if not _HOST.fullmatch(self.host):
            raise KdkitError(f"--host takes USER@BOARD or a name from your ssh config, not {self.host!r}")
        if not shutil.which("ssh"):
            raise KdkitError("--host needs the OpenSSH client, `ssh`, on the PATH")
        if self._ssh(f"{shlex.quote(self.python)} -c pass").returncode:
            raise KdkitError(f"{self.host} has no {self.python}; name its Python with --python")

    def prove(self, bundle: Path) -> dict[str, Any]:
        manifest = read_manifest(str(bundle))
        # Named by its contents, so that it never overwrites a bundle which something on the board is using.
        folder = f"kdkit-bundles/{bundle.name}-{manifest['checksum'][:12]}"
        say(f"Copying the bundle to {self.host}:{folder}")
        with tempfile.TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w") as tar:
                for name in (*manifest["checksums"], MANIFEST):
                    tar.add(bundle / name, name)
            archive.seek(0)
            quoted = shlex.quote(folder)
            if self._ssh(f"mkdir -p {quoted} && tar -xomf - -C {quoted}", archive).returncode:
                raise KdkitError(f"the bundle could not be unpacked in {self.host}:{folder}")
        if not (doctor := self._run(folder, "doctor"))["ok"]:
            lacking = [f"{f['what']}: {f['found']}\n{f['fix']}" for f in doctor["findings"] if not f["ok"]]
            raise KdkitError("\n".join([f"{self.host} lacks what the bundle needs. Install it there:", *lacking]))
        say(f"Building and checking on {self.host}")
        if not (check := self._run(folder, "check"))["ok"]:
            raise KdkitError(
                f"on {self.host} the outputs differ from PyTorch's by {check['error']:.2g}, and "
                f"{check['tolerance']:.2g} is allowed"
                + ("" if check["precision"] == "fp32" else "; try precision=fp32")
            )
        return {"folder": folder, "check": check, "bench": self._run(folder, "bench")}

    def _run(self, folder: str, command: str) -> dict[str, Any]:
        answer = self._ssh(shlex.join([self.python, f"{folder}/run.py", command, "--json"])).stdout
        # A login script or a library may have printed before the report.
        if not (reports := re.findall(rb"^\{$.*?^\}$", answer, re.MULTILINE | re.DOTALL)):
            raise KdkitError(f"`run.py {command}` failed on {self.host}; its message is above")
        return dict(json.loads(reports[-1]))

    def _ssh(self, command: str, stdin: IO[bytes] | int = subprocess.DEVNULL) -> subprocess.CompletedProcess[bytes]:
        options = [word for option in (*self.ssh_options, "ConnectTimeout=15") for word in ("-o", option)]
        done = subprocess.run(["ssh", *options, "--", self.host, command], stdin=stdin, stdout=subprocess.PIPE)
        if done.returncode == _SSH_FAILED:
            raise KdkitError(f"ssh could not reach {self.host}; its message is above")
        return done
