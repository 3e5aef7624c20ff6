"""Reads a bundle's manifest, and refuses a damaged bundle before any of it is used."""

import hashlib
import importlib
import json
import os
import sys
import types
from typing import Any, Dict

FORMAT = 1
MANIFEST = "manifest.json"
RUNTIME = "kdkit_runtime"


class BundleError(Exception):
    """Something the user can put right."""


def file_checksum(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def own_checksum(manifest: Dict[str, Any]) -> str:
    """Covers the rest of the manifest, where a changed class name would otherwise go unnoticed."""
    rest = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def read_manifest(folder: str) -> Dict[str, Any]:
    path = os.path.join(folder, MANIFEST)
    if not os.path.isfile(path):
        raise BundleError("{} is not a bundle: it has no {}. A run's are in its deploy folder".format(folder, MANIFEST))
    try:
        with open(path, "rb") as file:
            manifest = dict(json.loads(file.read()))
    except (ValueError, TypeError) as error:
        raise BundleError("{} is damaged: {}".format(path, error)) from None
    if manifest.get("format") != FORMAT:
        raise BundleError("{} has format {}, and this code reads {}".format(path, manifest.get("format"), FORMAT))
    damaged = [MANIFEST]
    if manifest.get("checksum") == own_checksum(manifest):
        paths = {name: os.path.join(folder, name) for name in manifest["checksums"]}
        damaged = [
            name
            for name, file in paths.items()
            if not os.path.isfile(file) or file_checksum(file) != manifest["checksums"][name]
        ]
    if damaged:
        raise BundleError(
            "{} is damaged; copy it again. Missing, or with a wrong checksum: {}".format(folder, ", ".join(damaged))
        )
    return manifest


def import_part(folder: str, manifest: Dict[str, Any], part: str) -> Any:
    """The bundle's own `data`, `task` or `backend`, under a name that no other bundle in this process has."""
    name = "{}_{}".format(RUNTIME, hashlib.sha256(os.fsencode(folder) + manifest["checksum"].encode()).hexdigest()[:12])
    if name not in sys.modules:
        package = sys.modules[name] = types.ModuleType(name)
        package.__path__ = [os.path.join(folder, RUNTIME)]
        importlib.invalidate_caches()
    return importlib.import_module("{}.{}".format(name, part))
