"""Turns one sample's logits into the labels that apply to it."""

from typing import Any, Dict

import numpy as np


class Decoder:
    def __init__(self, settings: Dict[str, Any]) -> None:
        self.classes = settings["classes"]
        self.threshold = settings["threshold"]

    def decode(self, outputs: np.ndarray, context: Any = None) -> Dict[str, Any]:
        confidences = (1 + np.tanh(outputs.astype(np.float64) / 2)) / 2  # a sigmoid that cannot overflow
        return {
            "labels": [self.classes[index] for index in np.flatnonzero(confidences >= self.threshold)],
            "confidences": dict(zip(self.classes, confidences.tolist())),
        }

    def describe(self, prediction: Dict[str, Any]) -> str:
        shown = ["{} ({:.0%})".format(label, prediction["confidences"][label]) for label in prediction["labels"]]
        return ", ".join(shown) or "(none)"
