"""Turns one sample's logits into a label."""

from typing import Any, Dict

import numpy as np

RUNNERS_UP = 5


class Decoder:
    def __init__(self, settings: Dict[str, Any]) -> None:
        self.classes = settings["classes"]

    def decode(self, outputs: np.ndarray, context: Any = None) -> Dict[str, Any]:
        best = np.argsort(-outputs, kind="mergesort")[:RUNNERS_UP]  # stable, so ties fall as they do in argmax
        odds = np.exp(outputs - outputs[best[0]])
        top = [
            {"label": self.classes[index], "index": index, "confidence": confidence}
            for index, confidence in zip(best.tolist(), (odds[best] / odds.sum()).tolist())
        ]
        return dict(top[0], top=top)

    def describe(self, prediction: Dict[str, Any]) -> str:
        return "{label} ({confidence:.0%})".format(**prediction)
