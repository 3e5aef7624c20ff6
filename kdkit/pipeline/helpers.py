"""For `train.devices`: further processes, each of which takes its share of every batch of one training.

The process that the user started stays in charge. It alone validates, logs and writes.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from kdkit.errors import KdkitError
from kdkit.files import read_json, write_json, write_text
from kdkit.pipeline.plan import Plan
from kdkit.training.checkpoint import Checkpoint
from kdkit.training.fit import Trainer

_READY = b"kdkit helper is ready\n"


@contextmanager
def helped(trainer: Trainer, plan: Plan, remake: list[Any], checkpoint: Checkpoint) -> Iterator[None]:
    """`remake` is the name of the function in `jobs` that makes this job, then its arguments after the plan."""
    if (count := trainer.training.devices) == 1:
        yield
        return
    threads, helpers = torch.get_num_threads(), list[subprocess.Popen[bytes]]()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_text(folder / "recipe.yaml", plan.recipe.to_yaml())
        write_json(folder / "job.json", {"remake": remake, "checkpoint": str(checkpoint.path)})
        torch.set_num_threads(max(1, threads // count))
        try:
            helpers += [_start(folder, rank, plan) for rank in range(1, count)]
            if not all(_READY in (helper.stdout or ()) for helper in helpers):
                raise KdkitError("train.devices: a further process failed to start; its message is above")
            _join(trainer, folder, 0)
            yield
        except RuntimeError as error:
            if not any(_has_failed(helper) for helper in helpers):
                raise
            raise KdkitError("train.devices: a further process stopped; the same command resumes") from error
        finally:
            for helper in helpers:
                helper.kill()
                helper.communicate()
            if distributed.is_initialized():
                distributed.destroy_process_group()
            torch.set_num_threads(threads)


def _has_failed(helper: subprocess.Popen[bytes]) -> bool:
    try:
        return helper.wait(timeout=2) != 0
    except subprocess.TimeoutExpired:
        return False


def _start(folder: Path, rank: int, plan: Plan) -> subprocess.Popen[bytes]:
    environment = {
        "KDKIT_STORE": str(plan.store.root),
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    if gpus := torch.cuda.device_count():  # each process takes its first visible GPU
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(visible[rank:] + visible[:rank])
    command = [sys.executable, "-m", __name__, str(folder), str(rank)]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE)


def _join(trainer: Trainer, folder: Path, rank: int) -> None:
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # nothing needs to listen beyond this machine
    backend = "nccl" if trainer.fabric.device.type == "cuda" else "gloo"
    meeting = (folder / "meeting").as_uri()
    distributed.init_process_group(backend, meeting, rank=rank, world_size=trainer.training.devices)
    trainer.share_steps()


def _help(folder: Path, rank: int) -> None:
    from kdkit.pipeline import jobs
    from kdkit.recipe.validation import load_recipe
    from kdkit.store.entries import Store

    order = read_json(folder / "job.json")
    maker, *arguments = order["remake"]
    trainer = getattr(jobs, maker)(Plan(load_recipe(folder / "recipe.yaml"), Store()), *arguments).make_trainer()
    done = len(trainer.resume(Checkpoint(Path(order["checkpoint"]))).history)
    os.write(sys.stdout.fileno(), b"\n" + _READY)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe from here on
    _join(trainer, folder, rank)
    for epoch in range(done, trainer.training.epochs):
        trainer.train_epoch(epoch)


if __name__ == "__main__":
    _help(Path(sys.argv[1]), int(sys.argv[2]))
