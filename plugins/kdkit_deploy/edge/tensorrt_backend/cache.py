"""Engines, built once for each model, TensorRT version and GPU: one built anywhere else does not load."""

import glob
import hashlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from typing import Any, Dict, List, Optional

_BUILDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "build.py")


def engine_bytes(folder: str, manifest: Dict[str, Any], machine: str, rebuild: bool = False) -> bytes:
    """Always read back from disk, so that what is checked is what later runs will load."""
    cache = os.environ.get("KDKIT_ENGINES") or os.path.join(folder, "engines")
    key = _digest((manifest["checksum"] + machine).encode())
    engine = None if rebuild else _read(cache, key)
    if engine is None:
        _build(folder, manifest, cache, key)
        engine = _read(cache, key)
    if engine is None:
        raise RuntimeError("the engine written to {} does not read back whole; is the disk failing?".format(cache))
    return engine


def _read(cache: str, key: str) -> Optional[bytes]:
    """An engine's name ends with its own digest, because TensorRT does not notice every damaged byte."""
    for path in _engines(cache, key):
        with open(path, "rb") as file:
            engine = file.read()
        if path.endswith("-{}.engine".format(_digest(engine))):
            return engine
    return None


def _engines(cache: str, key: str) -> List[str]:
    return glob.glob(os.path.join(glob.escape(cache), key + "-*.engine"))


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:16]


def _build(folder: str, manifest: Dict[str, Any], cache: str, key: str) -> None:
    job = dict(manifest["backend"]["settings"], precision=manifest["precision"], inputs=manifest["inputs"])
    job.update(model=os.path.join(folder, manifest["model"]), typed_model=os.path.join(folder, job["typed_model"]))
    try:
        os.makedirs(cache, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=cache)
    except OSError as error:
        raise RuntimeError("{}; set KDKIT_ENGINES to a folder where the engine can be kept".format(error)) from error
    print("Building the TensorRT engine. This happens once, and can take minutes.", file=sys.stderr)
    with scratch:
        built = os.path.join(scratch.name, "engine")
        # Its log goes to standard error, so that `--json` stays JSON.
        code = subprocess.run([sys.executable, _BUILDER, built], input=json.dumps(job).encode(), stdout=2).returncode
        if code == -getattr(signal, "SIGKILL", 9):
            raise RuntimeError(
                "the engine build was killed, most likely for lack of memory. Close other programs, add swap, "
                "or deploy with a workspace_mb below {}".format(job["workspace_mb"])
            )
        if code:
            raise RuntimeError("TensorRT could not build the engine (exit code {}); see above".format(code))
        with open(built, "rb") as file:
            name = "{}-{}.engine".format(key, _digest(file.read()))
        for outdated in _engines(cache, key):  # only now: a failed build must not cost a working engine
            os.remove(outdated)
        os.replace(built, os.path.join(cache, name))
