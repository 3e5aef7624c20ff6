"""Gives one sample's embedding."""

from typing import Any, Dict

import numpy as np


class Decoder:
    def __init__(self, settings: Dict[str, Any]) -> None:
        pass

    def decode(self, outputs: np.ndarray, context: Any = None) -> Dict[str, Any]:
        return {"embedding": outputs.tolist()}

    def describe(self, prediction: Dict[str, Any]) -> str:
        return " ".join("{:.5g}".format(value) for value in prediction["embedding"])
