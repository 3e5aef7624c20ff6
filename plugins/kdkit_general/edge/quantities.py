"""Names one sample's outputs."""

from typing import Any, Dict

import numpy as np


class Decoder:
    def __init__(self, settings: Dict[str, Any]) -> None:
        self.names = settings["names"]

    def decode(self, outputs: np.ndarray, context: Any = None) -> Dict[str, float]:
        return dict(zip(self.names, outputs.tolist()))

    def describe(self, prediction: Dict[str, float]) -> str:
        return ", ".join("{} {:.6g}".format(name, value) for name, value in prediction.items())
