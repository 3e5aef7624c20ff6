"""Does MAG-KD help? A small student on WLASL-300's hands, alone and distilled, over three seeds.

It resumes, and saves its figures after every run.

    python benchmarks/magkd_margin.py CLIPS.npz
"""

import json
import sys
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from common import save

import kdkit

RECIPE = "magkd_hands"
ALONE = ["teachers=null", "logits=null", "features=null", "student.dropout=0.2"]  # its own best, on validation data
VARIANTS = {
    "alone": ALONE,
    "mag": [],
    "mag, live teachers": ["train.views=live"],
    "alone, twice the epochs": [*ALONE, "train.epochs=300"],
    "mag, twice the epochs": ["train.epochs=300"],
    "mag, gate unregularised": ["logits.gate_regulariser=0"],
}
SEEDS = (0, 1, 2)


def accuracies(model: dict[str, Any], data: dict[str, Any]) -> dict[str, float]:
    scores = {split: 100 * model[split]["top1"] for split in ("val", "test")}
    return scores | {"both": sum(scores[split] * data[split] for split in scores) / (data["val"] + data["test"])}


def last_statistics(run: str) -> dict[str, float]:
    record = json.loads(Path(run, "metrics.jsonl").read_bytes().splitlines()[-1])
    return {name.removeprefix("logits.mag."): round(record[name], 3) for name in record if ".mag." in name}


def main(clips: str) -> None:
    figures: dict[str, Any] = {"teachers": {}, "students": {}}
    for variant, overrides in VARIANTS.items():
        runs = []
        for seed in SEEDS:
            result = kdkit.run(RECIPE, [f"data.path={clips}", f"seed={seed}", *overrides])
            figures["teachers"] |= {name: accuracies(t, result["data"]) for name, t in result["teachers"].items()}
            runs.append(accuracies(result["student"], result["data"]) | last_statistics(result["run"]))
            summary = {
                split: {"mean": round(mean(scores), 2), "sd": round(stdev(scores), 2) if scores[1:] else None}
                for split in ("val", "test", "both")
                if (scores := [run[split] for run in runs])
            }
            figures["students"][variant] = {"views": result["views"], **summary, "seeds": runs}
            save("magkd_margin", figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
