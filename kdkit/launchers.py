"""Finds this process's place among those that torchrun or SLURM's srun started together."""

import os
from dataclasses import dataclass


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
    """Sets what `env://` reads. torchrun has done so; under SLURM it is the first node, on a port of the job's."""
    if "SLURM_NODELIST" in os.environ:
        from lightning_fabric.plugins.environments import SLURMEnvironment

        slurm = SLURMEnvironment(auto_requeue=False)
        os.environ.setdefault("MASTER_ADDR", slurm.main_address)
        os.environ.setdefault("MASTER_PORT", str(slurm.main_port))


def own_gpu_first(local_rank: int, gpus: int) -> dict[str, str]:
    """The environment in which a process, which always takes its first visible GPU, takes one of its own."""
    if not gpus:
        return {}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    first = local_rank % len(visible)
    return {"CUDA_VISIBLE_DEVICES": ",".join(visible[first:] + visible[:first])}
