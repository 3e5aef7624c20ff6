"""Every deployer and precision against PyTorch, on 2,000 validation samples and views of finished runs.

It adds the bundles to those runs.

    python benchmarks/bundle_agreement.py RUN...
"""

import json
import sys
from pathlib import Path
from typing import Any

from common import save

import kdkit

PRECISIONS: dict[str, list[str | None]] = {
    "onnxruntime": ["fp32", "int8"],
    "openvino": ["fp32", "int8"],
    "ncnn": [None],
    "tensorrt": ["fp16"],
}
KEPT = ("agreement", "change", "checked_samples", "output_error", "bytes", "latency_ms")


def main(runs: list[str]) -> None:
    figures: dict[str, Any] = {}
    for run in runs:
        student = json.loads(Path(run, "result.json").read_bytes())["student"]["use"]
        for use, precisions in PRECISIONS.items():
            for precision in precisions:
                # With no limits, so that a miss is measured rather than refused.
                options = ["min_agreement=0", "max_drop=1", *([f"precision={precision}"] if precision else [])]
                entry = kdkit.deploy(run, use, options)
                kept = {key: round(entry[key], 6) for key in KEPT if entry.get(key) is not None}
                figures.setdefault(student, {})[f"{use} {entry['precision']}"] = kept
    save("bundle_agreement", figures)


if __name__ == "__main__":
    main(sys.argv[1:])
