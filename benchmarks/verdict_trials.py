"""How often a three-seed sweep's verdict is right, over 100 trials of real trainings on a synthetic problem.

    python benchmarks/verdict_trials.py

The teacher is the function that made the labels. At a weight of 0.001 it has no effect. The other weight was chosen
from seeds over 10,000, for a gain near twice the spread between seeds. The trials use seeds below 300.
"""

import json
from collections import Counter
from pathlib import Path
from statistics import mean, stdev

import numpy as np
import torch
from common import save, scratch_folder
from torch import Tensor, nn

import kdkit
from kdkit.report.statistics import paired_difference
from kdkit.report.verdict import verdict_over_seeds

TRIALS, SEEDS = 100, 3
WEIGHTS = {"no effect": 0.001, "real gain": 0.4}
HERE = Path(__file__).resolve()


class Teacher(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return 4 * x[:, :4] * x[:, 4:]


def student() -> nn.Module:
    return nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 4))


def samples(count: int = 300, seed: int = 0) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(count, 8, generator=generator)
    return x, (x[:, :4] * x[:, 4:] + 0.3 * torch.randn(count, 4, generator=generator)).argmax(1)


def test_samples() -> tuple[Tensor, Tensor]:
    return samples(4000, 1)


RECIPE = {
    "data": {"use": "dataset", "train": f"{HERE}:samples", "test": f"{HERE}:test_samples"},
    "teachers": {"truth": {"use": "module", "factory": f"{HERE}:Teacher", "pretrained": True}},
    "student": {"use": "module", "factory": f"{HERE}:student"},
    "logits": "aver",
    "train": {"epochs": 20, "lr": 0.02},
}


def main() -> None:
    verdicts, gains, alone = {name: Counter[str]() for name in WEIGHTS}, {name: list[float]() for name in WEIGHTS}, []
    with scratch_folder() as folder:
        (folder / "recipe.json").write_text(json.dumps(RECIPE), encoding="utf-8")
        variants = {name: {"logits.weight": weight} for name, weight in WEIGHTS.items()}
        (sweep := folder / "sweep.json").write_text(
            json.dumps({"recipe": "recipe.json", "variants": variants}), "utf-8"
        )
        for trial in range(TRIALS):
            seeds = list(range(trial * SEEDS, (trial + 1) * SEEDS))
            for row in kdkit.sweep(sweep, [f"seeds={seeds}"], folder / f"trial{trial}")["variants"]:
                verdicts[row["variant"]][row["verdict"].partition(".")[0]] += 1
                gains[row["variant"]].append(row["difference"]["mean"])
            alone.append([kdkit.RunRecord(Path(run)).answers("baseline", "test")["score"] for run in row["runs"]])
    # The hardest case with no effect: the two sides share no seed.
    unpaired = (paired_difference(np.subtract(alone[trial], alone[trial - 1])) for trial in range(TRIALS))
    others = Counter(verdict_over_seeds(difference, SEEDS).partition(".")[0] for difference in unpaired)
    spread = stdev(np.mean(alone, axis=2).ravel())
    found = {
        name: {"weight": weight, "gain_in_seed_spreads": round(mean(gains[name]) / spread, 2), **verdicts[name]}
        for name, weight in WEIGHTS.items()
    }
    save(
        "verdict_trials",
        {"synthetic": True, "trials": TRIALS, "seed_spread": round(spread, 4), **found, "other seeds": others},
    )


if __name__ == "__main__":
    main()
