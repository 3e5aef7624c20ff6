"""A sweep of 12 variants, once its teachers and their outputs are stored, against 12 runs of the student alone.

python benchmarks/sweep_overhead.py
"""

import json

from common import save, scratch_folder, seconds

import kdkit

TEACHER = {"use": "signconv", "size": "m", "train": {"epochs": 1}, "expect": 0}  # their scores change no timing
RECIPE = {
    "data": {"use": "synthetic_signs", "classes": 50, "signers": 20, "frames": 32},
    "teachers": {f"t{seed}": TEACHER | {"seed": seed} for seed in (1, 2, 3)},
    "student": {"use": "signconv", "size": "m"},
    "logits": {"use": "mag"},
    "features": {"use": "static_average"},
    "train": {"epochs": 8, "views": 4},
}
GRID = {"logits.temperature": [1, 2, 4, 10], "logits.weight": [0.5, 1, 2]}
ALONE = ["teachers=null", "logits=null", "features=null"]


def main() -> None:
    with scratch_folder() as folder:
        (recipe := folder / "recipe.yaml").write_text(json.dumps(RECIPE), encoding="utf-8")
        sweep = {"recipe": str(recipe), "grid": GRID, "seeds": [0]}
        (file := folder / "sweep.yaml").write_text(json.dumps(sweep), encoding="utf-8")
        kdkit.run(recipe, ["seed=99"], folder / "teachers")
        alone = seconds(lambda: [kdkit.run(recipe, [*ALONE, f"seed={n}"], folder / str(n)) for n in range(1, 13)])
        swept = seconds(lambda: kdkit.sweep(file, out=folder / "sweep"))  # with training its one baseline
    save(
        "sweep_overhead",
        {"seconds": {"alone": round(alone, 1), "sweep": round(swept, 1)}, "ratio": round(swept / alone, 2)},
    )


if __name__ == "__main__":
    main()
