"""Do three pretrained teachers help a small student? The `stl10` recipe and its baseline, over three seeds.

It resumes, and saves its figures after every seed.

    python benchmarks/stl10_margin.py stl10.tar
"""

import sys

from common import save, spread

import kdkit

SEEDS = (0, 1, 2)


def main(archive: str) -> None:
    results = []
    for seed in SEEDS:
        results.append(kdkit.run("stl10", [f"data.path={archive}", f"seed={seed}"]))
        first = results[0]
        figures = {
            model: {
                split: spread([100 * result[model][split]["top1"] for result in results]) for split in ("val", "test")
            }
            for model in ("baseline", "student")
        }
        teachers = {
            name: {split: teacher[split]["top1"] for split in ("val", "test")}
            for name, teacher in first["teachers"].items()
        }
        about = {"hardware": first["hardware"], "deploy": first["deploy"]}
        save("stl10_margin", figures | {"teachers": teachers} | about)


if __name__ == "__main__":
    main(*sys.argv[1:])
