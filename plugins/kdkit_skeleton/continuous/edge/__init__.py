"""Turns one sentence's logits, [1 + glosses, steps], into its glosses. The first class is CTC's blank."""

import itertools
from typing import Any, Dict, List, Optional

import numpy as np


class Decoder:
    def __init__(self, settings: Dict[str, Any]) -> None:
        self.classes = settings["classes"]

    def decode(self, outputs: np.ndarray, context: Optional[float] = None) -> Dict[str, Any]:
        """The best class at each step, without repeats and blanks. `context` is the seconds that the steps span."""
        best = outputs.argmax(0).tolist()
        confidences = (1 / np.exp(outputs - outputs.max(0)).sum(0)).tolist()
        glosses: List[Dict[str, Any]] = []
        for index, run in itertools.groupby(range(len(best)), best.__getitem__):
            if index:
                peak = max(run, key=confidences.__getitem__)
                gloss = {"label": self.classes[index], "index": index, "confidence": confidences[peak], "step": peak}
                glosses.append(dict(gloss, time=context and context * peak / len(best)))
        return {"text": " ".join(gloss["label"] for gloss in glosses), "glosses": glosses}

    def describe(self, prediction: Dict[str, Any]) -> str:
        return prediction["text"] or "(no sign)"
