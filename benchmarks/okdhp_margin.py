"""Does OKDHP help? The `okdhp_lsp` recipe and its ablations, on LSP's val.json, which chose nothing.

It resumes, and saves its figures after every run.

    python benchmarks/okdhp_margin.py lsp_coco.tar
"""

import sys
from typing import Any

import numpy as np
import torch
from common import save, spread

import kdkit
from kdkit.report.statistics import paired_difference
from kdkit_pose.metrics import pck_hits

VARIANTS = {
    "plain": ["teachers=null", "logits=null"],
    "branches, KL weight 0": ["logits.kl_weight=0"],
    "mean fusion": ["logits.fusion=mean"],
    "FAU": [],
}
SEEDS = (0, 1)


def pck_of_each_image(folder: str) -> np.ndarray:
    run = kdkit.SavedRun(folder)
    data = run.data()
    exam = kdkit.Exam(run.network(), run.task(data), data, torch.device("cpu"))
    points = np.array([prediction["keypoints"] for prediction in exam.predictions("test")])
    return 100 * np.nanmean(pck_hits(points, exam.targets("test"), data.spec.classes), axis=1)


def main(archive: str) -> None:
    hits: dict[str, list[np.ndarray]] = {variant: [] for variant in VARIANTS}
    results: dict[str, list[dict[str, Any]]] = {variant: [] for variant in VARIANTS}
    figures: dict[str, Any] = {}
    for seed in SEEDS:
        for variant, overrides in VARIANTS.items():
            results[variant].append(
                kdkit.run("okdhp_lsp", [f"data.path={archive}", "baseline=false", f"seed={seed}", *overrides])
            )
            hits[variant].append(pck_of_each_image(results[variant][-1]["run"]))
            gains, runs = np.array(hits[variant]) - hits["plain"], results[variant]
            figures[variant] = {
                "tuning_cut": spread([100 * run["student"]["val"]["pck"] for run in runs]),
                "pck": spread([100 * run["student"]["test"]["pck"] for run in runs]),
                "ap": spread([100 * run["student"]["test"]["ap"] for run in runs]),
                "gain": round(gains.mean(), 2),
                "interval": [round(end, 2) for end in paired_difference(gains).interval or ()],
                "bundle_minus_pytorch": [
                    100 * (run["deploy"][0]["val"]["pck"] - run["student"]["val"]["pck"]) for run in runs
                ],
                "latency_ms": runs[0]["deploy"][0]["latency_ms"],
                "seconds": [run["seconds"]["distill"] for run in runs],
            }
            save("okdhp_margin", figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
