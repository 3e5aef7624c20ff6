"""A whole third-party deployer."""

from pathlib import Path

import torch

import kdkit

from . import backend


class ExportedProgram(kdkit.Deployer):
    """A program from `torch.export`, for devices that have PyTorch."""

    name = "pt2"

    def convert(self, export: kdkit.Export, folder: Path) -> kdkit.Conversion:
        example = tuple(map(torch.from_numpy, export.example.values()))
        torch.export.save(torch.export.export(export.module, example), folder / "model.pt2")
        return kdkit.Conversion(
            model="model.pt2",
            backend=kdkit.Edge(backend),
            requires=[kdkit.Requirement("PyTorch", "import torch; print(torch.__version__)", "pip install torch")],
        )


@kdkit.hookimpl
def kdkit_deployers() -> list[type[kdkit.Deployer]]:
    return [ExportedProgram]
