"""Makes a folder of model files into a bundle: runtime, samples, README and manifest."""

import ast
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from string import Template
from typing import Any

import kdkit.edge
from kdkit.deployment.export import OUTPUT, Export
from kdkit.deployment.made_up import made_up_samples
from kdkit.edge.images import WHITE
from kdkit.edge.manifest import FORMAT, MANIFEST, RUNTIME, file_checksum, own_checksum
from kdkit.edge.samples import write_samples
from kdkit.errors import KdkitError
from kdkit.files import write_json, write_text
from kdkit.interfaces.component import Edge
from kdkit.interfaces.deployer import Conversion
from kdkit.interfaces.task import Task
from kdkit.pipeline.data import Data

# The error that `check` allows on the device, as a share of a typical output's length.
TOLERANCE = {"fp32": 1e-3, "fp16": 2e-2, "int8": 0.25}

_TEMPLATE = Path(__file__).with_name("template")


def complete_bundle(folder: Path, use: str, conversion: Conversion, export: Export, task: Task, data: Data) -> None:
    parts = {"data": data.source.edge(), "task": task.edge(), "backend": conversion.backend}
    _copy_code(Edge(kdkit.edge), folder / RUNTIME)
    for name, edge in parts.items():
        _copy_code(edge, folder / RUNTIME / name)
    shutil.copyfile(_TEMPLATE / "run.py", folder / "run.py")

    raws, inputs, expected = made_up_samples(data.source, export)
    write_samples(str(folder), raws, inputs, expected)

    readme = Template((_TEMPLATE / "README.md").read_text(encoding="utf-8"))
    extra = "".join(f"\n{paragraph}\n" for paragraph in (conversion.readme, *conversion.notes) if paragraph)
    text = readme.substitute(deployer=use, precision=conversion.precision, samples=len(expected), extra=extra)
    write_text(folder / "README.md", text)

    files = sorted(file for file in folder.rglob("*") if file.is_file())
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "kdkit": kdkit.__version__,
        "model": conversion.model,
        "precision": conversion.precision,
        "inputs": export.input_specs(conversion.max_batch, conversion.frames),
        "output": {"name": OUTPUT, "dtype": "float32", "shape": list(export.reference(export.example).shape)},
        "own_lengths": export.open_frames is not None,
        "classes": task.data.classes,
        "details": conversion.details,
        "notes": list(conversion.notes),
        "tolerance": TOLERANCE[conversion.precision],
        "data": {"use": data.source.name, "synthetic": data.source.synthetic, "settings": parts["data"].settings},
        "images": parts["data"].settings.get("images", {"pixel_range": None, "background": WHITE}),
        "task": {"use": task.name, "settings": parts["task"].settings},
        "backend": {
            "use": use,
            "settings": conversion.backend.settings,
            "requires": [asdict(requirement) for requirement in conversion.requires],
        },
        "checksums": {file.relative_to(folder).as_posix(): file_checksum(str(file)) for file in files},
    }
    write_manifest(folder, manifest)


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    write_json(folder / MANIFEST, manifest | {"checksum": own_checksum(manifest)})


def _copy_code(edge: Edge, destination: Path) -> None:
    check_self_contained(edge)
    if edge.source.is_dir():
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(edge.source, destination, ignore=ignore, copy_function=shutil.copyfile)
    else:
        shutil.copyfile(edge.source, destination.with_suffix(".py"))
    for name, guest in edge.guests.items():
        check_self_contained(Edge(guest), also_absent=("torch",))
        shutil.copyfile(Edge(guest).source, destination / f"{name}.py")


def check_self_contained(edge: Edge, also_absent: Sequence[str] = ()) -> None:
    """Such imports would work on this machine, and so pass every check, and then fail on the device."""
    left_behind = {"kdkit", edge.code.__name__.partition(".")[0], *also_absent}
    for file in edge.source.rglob("*.py") if edge.source.is_dir() else [edge.source]:
        depth = len(file.relative_to(edge.source).parts)
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level:
                escapes = node.level > depth
            elif isinstance(node, ast.Import | ast.ImportFrom):
                modules = [str(node.module)] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                roots = {module.partition(".")[0] for module in modules}
                escapes = bool(roots & left_behind) or any(
                    (file.parent / f"{root}.py").is_file() for root in roots if also_absent
                )
            else:
                continue
            if escapes:
                raise KdkitError(
                    f"{file}:{node.lineno} imports code that is not copied to the device. "
                    "Edge code of several files is a package, with relative imports inside it"
                )
