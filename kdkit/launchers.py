"""Finds this process's place among those that torchrun or SLURM's srun started together."""

import os
import re
import zlib
from dataclasses import dataclass

_PORTS = range(15000, 25000)  # below those that Linux hands out by itself


@dataclass(frozen=True)
class Launch:
    rank: int
    count: int
    local_rank: int
    """Among those on this machine."""


def launch() -> Launch | None:
    # A SLURM job's own script has SLURM_NTASKS too; only the processes of a step are several.
    for names in (("RANK", "WORLD_SIZE", "LOCAL_RANK"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID")):
        if all(os.environ.get(name, "").isdecimal() for name in names):
            found = Launch(*(int(os.environ[name]) for name in names))
            return found if found.count > 1 else None
    return None


def find_meeting_point() -> None:
    """Sets what `env://` reads. torchrun has done so; under SLURM it is the first node, on a port of the step's."""
    # Not Fabric's SLURMEnvironment, which refuses any job that was not given --ntasks-per-node.
    if nodes := os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST"):
        first_of_each_range = re.sub(r"\[(\d+)[^\]]*\]", r"\1", nodes)  # gpu[07-09,12] starts with gpu07
        os.environ.setdefault("MASTER_ADDR", re.split(r"[,\s]", first_of_each_range)[0])
        step = f"{os.environ.get('SLURM_JOB_ID')}.{os.environ.get('SLURM_STEP_ID')}"  # steps may share a node
        os.environ.setdefault("MASTER_PORT", str(_PORTS[zlib.crc32(step.encode()) % len(_PORTS)]))


def own_gpu_first(local_rank: int, gpus: int) -> dict[str, str]:
    """The environment in which a new process takes a GPU of its own. A running one may have read its own already."""
    if not gpus:
        return {}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    first = local_rank % len(visible)
    return {"CUDA_VISIBLE_DEVICES": ",".join(visible[first:] + visible[:first])}
