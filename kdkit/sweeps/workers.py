"""Runs a sweep's trials in other processes: on this machine, or on a Ray cluster's."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kdkit.errors import KdkitError, import_extra
from kdkit.launchers import own_gpu_first

type Outcome = dict[str, str]
type Worker = Callable[[dict[str, Any], Path], Outcome]
"""Takes an order, and the file for its progress, which could not be read from several at once."""


def in_a_process(order: dict[str, Any], log: Path, folder: str, environment: dict[str, str]) -> Outcome:
    if not Path(folder, log).parent.is_dir():
        return {"error": f"its machine cannot see {Path(folder, log).parent}, which must be on a shared file system"}
    with Path(folder, log).open("wb") as messages:
        command = [sys.executable, "-m", "kdkit.sweeps.running", json.dumps(order)]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE, stderr=messages
        )
    if done.returncode:
        return {"error": f"its process ended with the code {done.returncode}; see {log}"}
    return dict(json.loads(done.stdout.splitlines()[-1]))


def on_this_machine(jobs: int, threads: int, gpus: int) -> Worker:
    """Trials that run at once divide the threads, and go round the GPUs."""
    environment = {"OMP_NUM_THREADS": str(max(1, threads // jobs)), "PYTHONPATH": os.pathsep.join(sys.path)}
    places = list(range(jobs))

    def work(order: dict[str, Any], log: Path) -> Outcome:
        place = places.pop()
        try:
            return in_a_process(order, log, os.getcwd(), environment | own_gpu_first(place, gpus))
        finally:
            places.append(place)

    return work


@contextmanager
def on_ray(address: str, jobs: int | None, store: Path) -> Iterator[tuple[Worker, int]]:
    """A worker, and how many trials to give it at once: by default one for each GPU or, without any, each core."""
    ray = import_extra("ray", "ray")
    connected_here = not ray.is_initialized()
    try:
        if connected_here:
            ray.init(address, logging_level="warning")
    except (ConnectionError, ValueError) as error:
        raise KdkitError(f"--ray: there is no cluster at {address}: {error}") from None
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        with_gpus = [node for node in nodes if node.get("GPU")]
        cores = [int(node["CPU"]) for node in with_gpus or nodes if node.get("CPU")]
        jobs = jobs or int(sum(node["GPU"] for node in with_gpus)) or sum(cores)
        threads = max(1, min(sum(cores) // jobs, *cores))
        task = ray.remote(num_cpus=threads, num_gpus=int(bool(with_gpus)))(in_a_process)
        environment = {"OMP_NUM_THREADS": str(threads), "KDKIT_STORE": str(store)}

        def work(order: dict[str, Any], log: Path) -> Outcome:
            try:  # Ray itself tries again on another node if one is lost, and the run then resumes
                return dict(ray.get(task.remote(order, log, os.getcwd(), environment)))
            except ray.exceptions.RayError as error:
                return {"error": f"Ray could not run it: {error}"}

        yield work, jobs
    finally:
        if connected_here:
            ray.shutdown()
