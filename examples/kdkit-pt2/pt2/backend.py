"""The half of the deployer that is copied into the bundle."""

import os
from typing import Any

import torch


class Backend:
    def __init__(self, folder: str, manifest: Any) -> None:
        self._module = torch.export.load(os.path.join(folder, manifest["model"])).module()

    def infer(self, inputs: Any) -> Any:
        with torch.no_grad():
            return self._module(*map(torch.from_numpy, inputs.values())).numpy()

    def describe(self) -> str:
        return f"PyTorch {torch.__version__}"
