"""Fine-tuning on a share of the labels, beside supervised training from scratch on the same ones."""

from typing import Any

import numpy as np

import kdkit

SCHEDULE = {"epochs": 30, "batch_size": 64, "warmup": 2, "keep": "last", "validate_every": 1_000_000}


def labelled_subset(rows: np.ndarray, targets: np.ndarray, share: float, repeat: int) -> np.ndarray:
    """The same share of each class, and at least one. It depends on no model, and holds every smaller share's."""
    order = np.random.default_rng(repeat).permutation(len(rows))
    members = [order[targets[order] == label] for label in np.unique(targets)]
    return np.sort(rows[np.concatenate([own[: max(1, round(share * len(own)))] for own in members])])


def few_shot_scores(exam: kdkit.Exam, split: str, options: Any) -> dict[str, float]:
    scores: dict[str, float] = {}
    for share in options.few_shot if exam.fine_tune and split != "train" else ():
        for name, from_scratch in ((f"tuned_{100 * share:g}%", False), (f"scratch_{100 * share:g}%", True)):
            runs = []
            for repeat in range(options.repeats):
                rows = labelled_subset(exam.rows("train"), exam.targets("train"), share, repeat)
                # The pretraining's views are too harsh for this; a source's defaults suit supervised training.
                recipe = {"task": "classification", "train": SCHEDULE | options.fine_tune, "data": {"augment": {}}}
                runs.append(exam.fine_tune(rows, recipe | {"seed": repeat}, from_scratch).get(f"{split}.top1"))  # type: ignore[misc]
            if accuracies := [run for run in runs if run is not None]:
                scores[name] = float(np.mean(accuracies))
                scores |= {f"{name}_sd": float(np.std(accuracies, ddof=1))} if len(accuracies) > 1 else {}
    return scores
