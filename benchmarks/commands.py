"""Wall time and peak memory of each command, on a small set of synthetic clips and on ten times as many.

python benchmarks/commands.py
"""

import contextlib
import subprocess
import sys
import time
from typing import Any

import numpy as np
import psutil
from common import save, scratch_folder

from kdkit_skeleton import puppet
from kdkit_skeleton.layouts import SIGN27

SIZES = (2_000, 20_000)
CLASSES = 50


def measure(*arguments: str, exit_code: int = 0) -> dict[str, float]:
    command = [sys.executable, *([] if arguments[0].endswith(".py") else ["-m", "kdkit"]), *arguments]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode != exit_code:
        raise SystemExit(f"{' '.join(arguments)} exited with {process.returncode}")
    return {"seconds": round(time.perf_counter() - started, 2), "peak_mb": round(peak / 1e6)}


def write_clips(path: str, count: int) -> None:
    signs = [puppet.invent_sign(number) for number in range(CLASSES)]
    rows = np.arange(count)
    clips = [puppet.perform(signs[row % CLASSES], puppet.invent_signer(row // CLASSES), (row,)) for row in range(count)]
    arrays: dict[str, Any] = {"format": 1, "keypoints": np.concatenate(clips), "lengths": list(map(len, clips))}
    arrays |= {"joints": SIGN27.joints, "channels": ["x", "y"], "classes": list(map(str, range(CLASSES)))}
    arrays |= {"labels": rows % CLASSES, "signers": rows // CLASSES, "splits": ["train"] * count, "ids": rows}
    np.savez(path, **arrays)


def main() -> None:
    with scratch_folder() as folder, contextlib.chdir(folder):
        figures: dict[str, Any] = {
            "--help": measure("--help"),
            "a misspelt recipe": measure("run", "quickstart", "student.sise=m", exit_code=2),
            "run quickstart": measure("run", "quickstart"),
            "run quickstart, another seed": measure("run", "quickstart", "seed=1"),
        }
        for count in SIZES:
            write_clips(clips := f"{count}.npz", count)
            recipe = ["quickstart", f"data={{use: keypoints, path: {clips}}}", "train.epochs=2", "baseline=false"]
            recipe += ["teachers=null", "logits=null", "features=null", "deploy=null"]
            run, bundle = f"run{count}", f"run{count}/deploy/onnxruntime"
            figures[f"{count} clips"] = {
                "check, with preparing the clips": measure("check", *recipe),
                "run, 2 epochs": measure("run", *recipe, "--out", run),
                "eval": measure("eval", run),
                "deploy": measure("deploy", run, "--to", "onnxruntime"),
                "predict": measure("predict", bundle, clips),
                "run.py predict": measure(f"{bundle}/run.py", "predict", clips),
            }
    save("commands", figures)


if __name__ == "__main__":
    main()
