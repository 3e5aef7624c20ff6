"""Chooses the device and precision."""

import logging
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch

from kdkit.errors import KdkitError
from kdkit.launchers import launch
from kdkit.recipe.slots import Training

# On a CPU, models cheaper than this spend more on casting than bfloat16 saves them.
BFLOAT16_PAYS_FROM_FLOPS = 5e6

_DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}
_FABRIC_PRECISIONS: dict[str, Any] = {"fp32": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, _DTYPES[self.precision], enabled=self.precision != "fp32")

    def fabric(self) -> Any:
        # Imported here because it is slow, and a mistake in a recipe should not wait for it.
        from lightning_fabric import Fabric
        from lightning_fabric.plugins.environments import LightningEnvironment

        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
        return Fabric(
            accelerator=self.device.type,
            devices=[self.device.index or 0] if self.device.type == "cuda" else 1,
            precision=_FABRIC_PRECISIONS[self.precision],
            plugins=[LightningEnvironment()],  # one process, even inside a SLURM job
        )


def choose_device(wanted: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = next(name for name, found in present.items() if found) if wanted == "auto" else wanted
    if not present[name]:
        raise KdkitError(f"train.device is '{name}', but PyTorch finds no such device here")
    if name == "cuda":
        return take_own_gpu()
    return torch.device("cpu") if name == "cpu" else torch.device(name, 0)


def take_own_gpu() -> torch.device:
    """The first GPU or, under a launcher, that of the local rank, which becomes what a bare "cuda" means.

    It goes by index, since CUDA_VISIBLE_DEVICES is read only once, perhaps while the user's own file was imported.
    """
    if not (launched := launch()):
        return torch.device("cuda", 0)
    device = torch.device("cuda", launched.local_rank % torch.cuda.device_count())  # SLURM may show each just one
    torch.cuda.set_device(device)
    return device


def choose_hardware(training: Training, flops: int, prefers_fp32: bool = False) -> Hardware:
    """`flops` is one sample's forward pass."""
    device = choose_device(training.device)
    if training.precision == "fp16" and device.type == "cpu":
        raise KdkitError("train.precision: fp16 needs a GPU; on a CPU choose bf16 or fp32")
    most = {"cuda": torch.cuda.device_count(), "mps": 1}.get(device.type, training.devices)
    if training.devices > most and not launch():
        raise KdkitError(f"train.devices is {training.devices}, but this machine has {most} of the type {device.type}")
    if training.precision != "auto":
        return Hardware(device, training.precision)
    if prefers_fp32:
        return Hardware(device, "fp32")
    if device.type == "cuda":
        return Hardware(device, "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16")
    is_native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    worthwhile = is_native and flops >= BFLOAT16_PAYS_FROM_FLOPS
    return Hardware(device, "bf16" if worthwhile else "fp32")


def describe(hardware: Hardware) -> dict[str, Any]:
    on_gpu = hardware.device.type == "cuda"
    return {
        "device": torch.cuda.get_device_name(hardware.device) if on_gpu else hardware.device.type,
        "precision": hardware.precision,
        "threads": torch.get_num_threads(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
