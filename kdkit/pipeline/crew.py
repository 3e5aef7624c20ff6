"""The processes that help with a run: started here for `train.devices`, or by a launcher on any machine.

The first process stays in charge, and alone decides, locks and writes. It names one duty at a time, from `duties.py`,
and all carry that out together.
"""

import atexit
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import distributed

from kdkit.errors import KdkitError, first_few
from kdkit.files import write_json
from kdkit.launchers import Launch, find_meeting_point, own_gpu_first
from kdkit.maths import ranks
from kdkit.progress import say
from kdkit.training.hardware import take_own_gpu

if TYPE_CHECKING:
    from kdkit.pipeline.plan import Plan

READY = b"kdkit helper is ready\n"
PATIENCE = timedelta(days=1)  # helpers wait while the first process prepares data or deploys
SECONDS_TO_NOTICE = 120
_ANOTHER_STOPPED = "another process of this run has stopped; its own message says why. The same command resumes"
_LOST_PEER = re.compile("Connection (closed|reset)|Broken pipe|remote process exited", re.IGNORECASE)


class Crew:
    def __init__(self, launch: Launch | None = None) -> None:
        self.launch = launch
        self.size = 1
        self._resources = ExitStack()
        self._alone = ranks.sharing(False)

    def __enter__(self) -> Crew:
        if launch := self.launch:
            self.size = launch.count
            if torch.cuda.is_available():
                take_own_gpu()  # before any model is built, in case its code says `.cuda()`
            if not distributed.is_initialized():  # it lasts for the process's further runs, since it cannot meet twice
                find_meeting_point()
                join_group("env://", launch.rank, launch.count)
                atexit.register(_leave_group)
        self._alone.__enter__()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._alone.__exit__(None, None, None)
        self._disband()
        if error and self.launch:
            _leave_group()  # which tells the others
        if isinstance(error, RuntimeError) and _LOST_PEER.search(str(error)):
            raise KdkitError(_ANOTHER_STOPPED) from error

    @contextmanager
    def together(self, plan: Plan, devices: int, duty: str, *arguments: Any) -> Iterator[None]:
        """The helpers do `duty` while the block does the same here. A launcher's processes always all take part."""
        if not self.launch and devices != self.size:
            self._disband()
            if devices > 1:
                self._hire(plan, devices)
        if self.size == 1:
            yield
            return
        with ranks.sharing():
            ranks.from_first([duty, *arguments])
            yield

    def introduce(self, plan: Plan) -> None:
        """Refuses a launcher's processes if they have other recipes, data or code, or cannot see this store."""
        if not self.launch:
            return
        plan.store.root.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=plan.store.root) as token, self.together(plan, 0, "meet", token.name):
            faults = [f"rank {rank} {fault}" for rank, fault in enumerate(compare(plan, token.name)) if fault]
        if faults:
            raise KdkitError("\n  ".join(["the launched processes cannot share this run:", *faults]))

    def dismiss(self, result: dict[str, Any]) -> None:
        if self.launch:
            with ranks.sharing():
                ranks.from_first(result)

    def _hire(self, plan: Plan, size: int) -> None:
        folder, threads = Path(self._resources.enter_context(tempfile.TemporaryDirectory())), torch.get_num_threads()
        write_json(folder / "recipe.json", plan.recipe.resolved())
        torch.set_num_threads(max(1, threads // size))
        self._resources.callback(torch.set_num_threads, threads)
        if sys.platform == "linux":
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # nothing needs to listen beyond this machine
        helpers = [self._start(plan, folder, rank, size) for rank in range(1, size)]
        if not all(READY in (helper.stdout or ()) for helper in helpers):
            raise KdkitError("train.devices: a further process failed to start; its message is above")
        join_group((folder / "meeting").as_uri(), 0, size)
        self._resources.callback(_leave_group)
        self.size, disbanded = size, threading.Event()
        for helper in helpers:  # before the group ends, which they would report as a fault
            self._resources.callback(helper.kill)
            threading.Thread(target=_stop_with, args=(helper, disbanded), daemon=True).start()
        self._resources.callback(disbanded.set)

    def _start(self, plan: Plan, folder: Path, rank: int, size: int) -> subprocess.Popen[bytes]:
        environment = {
            "KDKIT_STORE": str(plan.store.root),
            "OMP_NUM_THREADS": str(torch.get_num_threads()),
            "PYTHONPATH": os.pathsep.join(sys.path),
        } | own_gpu_first(rank, torch.cuda.device_count())
        command = [sys.executable, "-m", "kdkit.pipeline.duties", str(folder), str(rank), str(size)]
        helper = self._resources.enter_context(
            subprocess.Popen(command, env=os.environ | environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        self._resources.callback(helper.kill)
        return helper

    def _disband(self) -> None:
        self._resources.close()
        self.size = 1


def join_group(meeting: str, rank: int, size: int) -> None:
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, meeting, PATIENCE, size, rank)


def _leave_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _stop_with(helper: subprocess.Popen[bytes], disbanded: threading.Event) -> None:
    """Between CPUs a dead process breaks its sockets. Between GPUs the others would wait on, beyond interrupting."""
    helper.wait()
    if not disbanded.wait(SECONDS_TO_NOTICE):
        say(f"error: {_ANOTHER_STOPPED}")
        os._exit(2)


def compare(plan: Plan, token: str) -> list[str | None]:
    """For each rank, what keeps it from working with the first."""
    parts = plan.fingerprints() | {"precision": plan.hardware.precision, "device": plan.hardware.device.type}
    first = ranks.from_first(parts)
    if changed := [part for part in parts | first if parts.get(part) != first.get(part)]:
        return ranks.from_all(f"differs from the first in: {first_few(changed)}")
    unseen = f"cannot see {Path(token).parent}; KDKIT_STORE must be on a file system that all machines share"
    return ranks.from_all(None if Path(token).exists() else unseen)
