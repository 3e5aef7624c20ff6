"""Does MLCKD help? The `mlckd_small` recipe and its baselines at one student budget, without STL-10's labels.

It resumes, and saves its figures after every run.

    python benchmarks/mlckd_margin.py stl10.tar cifar100.npz
"""

import sys
from collections import defaultdict
from typing import Any

from common import save, spread

import kdkit

NO_BRANCHES = "student.head.branches=0"
VARIANTS = {
    "MLCKD": [],
    "final level only": [NO_BRANCHES, "features.levels=final"],
    "SEED": [NO_BRANCHES, "features={use: seed}"],
    "SimCLR": [NO_BRANCHES, "teachers=null", "features=null", "task.weight=1", "task.temperature=0.1"],
}
SEEDS = (0, 1)
FEW_SHOT = ["task.few_shot=[0.2]", "task.repeats=1"]


def columns(run: str, model: str, transfer: str, few_shot: bool = True) -> dict[str, float]:
    own = kdkit.evaluate(run, FEW_SHOT * few_shot, ["test"], [model])["scores"][model]["test"]
    other = kdkit.evaluate(run, [f"data.path={transfer}"], ["test"], [model])["scores"][model]["test"]
    return {name: 100 * value for name, value in (own | {"transfer": other["probe"]}).items()}


def main(archive: str, transfer: str) -> None:
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    about: dict[str, Any] = {"latency_ms": {}}

    def record(row: str, scores: dict[str, float]) -> None:
        for column, value in scores.items():
            found[row][column].append(value)
        save(
            "mlckd_margin",
            {row: {name: spread(values) for name, values in table.items()} for row, table in found.items()} | about,
        )

    for seed in SEEDS:
        for variant, overrides in VARIANTS.items():
            result = kdkit.run("mlckd_small", [f"data.path={archive}", f"seed={seed}", *overrides])
            about["latency_ms"].setdefault(variant, result["deploy"][0]["latency_ms"])
            record(variant, columns(result["run"], "student", transfer))
            if variant == "MLCKD":
                record("untrained", columns(result["run"], "initial", transfer, few_shot=False))
            if variant == "MLCKD" and seed == SEEDS[0]:
                teacher = kdkit.deploy(result["run"], "onnxruntime", ["check_samples=0"], model="teachers/r18")
                about["latency_ms"]["teacher"] = teacher["latency_ms"]
                record("teacher", columns(result["run"], "teachers/r18", transfer))


if __name__ == "__main__":
    main(*sys.argv[1:])
