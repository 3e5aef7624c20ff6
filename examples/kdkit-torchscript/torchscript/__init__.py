"""A whole third-party deployer."""

from pathlib import Path

import torch

import kdkit

from . import backend


class TorchScript(kdkit.Deployer):
    """A traced module, for devices that have PyTorch."""

    name = "torchscript"

    def convert(self, export: kdkit.Export, folder: Path) -> kdkit.Conversion:
        example = tuple(map(torch.from_numpy, export.example.values()))
        torch.jit.trace(export.module, example).save(str(folder / "model.pt"))
        return kdkit.Conversion(
            model="model.pt",
            backend=kdkit.Edge(backend),
            requires=[kdkit.Requirement("PyTorch", "import torch; print(torch.__version__)", "pip install torch")],
        )


@kdkit.hookimpl
def kdkit_deployers() -> list[type[kdkit.Deployer]]:
    return [TorchScript]
