"""What the benchmarks share: a scratch store, and results saved with the machine that gave them."""

import contextlib
import json
import os
import platform
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import psutil

RESULTS = Path(__file__).with_name("results")

AUTSL_SHAPED = {"use": "synthetic_signs", "classes": 226, "signers": 4, "frames": 32}
"""Timings do not depend on what the clips show, so they are synthetic, in AUTSL's shape: 452 to train on."""


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KDKIT_STORE"] = str(Path(folder, "store"))
        yield Path(folder)


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def save(name: str, figures: dict[str, Any]) -> None:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text(encoding="utf-8")) if cpuinfo.exists() else None
    machine = {"processor": model.group(1) if model else platform.processor(), "cores": os.process_cpu_count()}
    machine |= {package: version(package) for package in ("torch", "onnxruntime")}
    text = json.dumps({"machine": machine, **figures}, indent=2)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    print(text)


def spread(values: Sequence[float]) -> dict[str, Any]:
    deviation = round(stdev(values), 2) if len(values) > 1 else None
    return {"mean": round(mean(values), 2), "sd": deviation, "seeds": [round(value, 2) for value in values]}


def peak_private_megabytes(command: Sequence[str]) -> float:
    """Resident memory beside the pages that files back, which the system can drop. Linux only."""
    process, peak = psutil.Popen(command), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return peak / 1e6
