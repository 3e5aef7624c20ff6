"""One of the sweeps in studies/, with its figures saved. It resumes. Run it from the repository's root.

python benchmarks/magkd_study.py STUDY CLIPS.npz
"""

import json
import shutil
import sys
from pathlib import Path
from statistics import mean
from typing import Any

from common import save, spread

import kdkit
from kdkit.weights import read_weights, write_weights

STUDIES = Path(__file__).with_name("studies")
TEACHERS, ONE_WRONG = Path("runs/teachers"), Path("runs/teachers-one-wrong")


def make_one_teacher_wrong() -> None:
    """Each class in the first third gets its neighbour's output, so the teacher is as sure as ever, and wrong."""
    if not ONE_WRONG.exists():
        shutil.copytree(TEACHERS, ONE_WRONG)
    weights, origin = read_weights(TEACHERS / "teachers/bone.safetensors")
    for name in ("fc.weight", "fc.bias"):
        third = weights[name][: len(weights[name]) // 3]
        third.copy_(third.roll(1, 0))
    write_weights(ONE_WRONG / "teachers/bone.safetensors", weights, origin)


def last_statistics(runs: list[str]) -> dict[str, float]:
    records = [json.loads(Path(run, "metrics.jsonl").read_bytes().splitlines()[-1]) for run in runs]
    names = [name for name in records[0] if name.startswith("logits.") and "distance" not in name]
    figures = {name.split(".", 2)[2]: round(mean(record[name] for record in records), 3) for name in names}
    shares = [
        [value for name, value in record.items() if name.startswith("logits.") and "share/" in name]
        for record in records
    ]
    return figures | ({"largest_share": round(mean(map(max, shares)), 3)} if shares[0] else {})


def main(study: str, clips: str) -> None:
    if study in ("wrong_teacher", "noisy_views"):
        kdkit.run("magkd_hands", [f"data.path={clips}"], TEACHERS)
        make_one_teacher_wrong()
    table = kdkit.sweep(STUDIES / f"{study}.yaml", [f"data.path={clips}"], Path("runs", study))
    if table["failed"]:
        sys.exit(json.dumps(table["failed"], indent=2))
    figures: dict[str, Any] = {"teachers": {}, "students": {}}
    for row in table["variants"]:
        teachers = json.loads(Path(row["runs"][0], "result.json").read_bytes())["teachers"]
        for name, teacher in teachers.items():
            figures["teachers"][name] = {split: round(100 * teacher[split]["top1"], 2) for split in ("val", "test")}
        figures["students"][row["variant"]] = {
            "parameters": row["parameters"],
            **{split: spread([100 * score for score in row[split]["seeds"]]) for split in ("val", "test")},
            f"test_minus_{table['baseline']}": row.get("difference"),
            "disturbed_test": {name: round(100 * score, 2) for name, score in row["robustness"].items()},
            "last_epoch": last_statistics(row["runs"]),
        }
    save(f"magkd_{study}", figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
