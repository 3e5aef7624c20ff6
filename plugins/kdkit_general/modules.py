"""Any `nn.Module` as a teacher or a student, unchanged."""

import copy
import hashlib
import inspect
import os
from annotationlib import Format
from argparse import Namespace
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.export import ExportedProgram

import kdkit
from kdkit_general.programs import Program, is_program


class UserModule(kdkit.Architecture):
    """Your own `nn.Module`, from a function or class that makes it."""

    name = "module"

    class Options(kdkit.Options):
        factory: kdkit.Factory
        """`package.module:function` or `file.py:function`."""
        args: dict[str, Any] = Field(default={})
        """Its keyword arguments."""
        pretrained: bool = False
        """True if the factory loads trained weights itself."""

    @classmethod
    def also_reads(cls, options: Any) -> list[Path]:
        return [Path(value) for value in options.args.values() if isinstance(value, str) and os.path.isfile(value)]

    def build(self) -> nn.Module:
        factory = self.options.factory
        module = factory.resolve()
        if not isinstance(module, nn.Module | ExportedProgram):
            with factory.watched():
                module = factory.call(**self.options.args)
        elif isinstance(module, nn.Module) and not is_program(module):
            module = _copied(module)
        if is_program(module):
            module = Program(module)
            self.least_batch = module.least_rows
        while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(module, "_orig_mod"):
            module = getattr(module, "_orig_mod", None) or module.module
        if not isinstance(module, nn.Module):
            raise kdkit.KdkitError(f"{factory} must give an nn.Module, not {type(module).__name__}")
        # The annotations stay text, since they may name what is imported for type checkers alone.
        forward = module.body.forward if isinstance(module, Program) else module.forward
        self._signature = dict(inspect.signature(forward, annotation_format=Format.STRING).parameters)
        self._has_run = False
        self._is_quantised = any(".quantized" in type(layer).__module__ for layer in module.modules())
        return module.to("cpu", torch.float32)

    def files_read(self) -> list[Path]:
        loaded = (getattr(layer, "kdkit_weights", None) for layer in self.module.modules())
        return [*self.options.factory.files_read(), *filter(Path.exists, map(Path, filter(None, loaded)))]

    def fingerprint(self) -> str:
        """With its weights and plain attributes as built, since a factory may take them from anywhere."""
        layers, digest = list(self.module.modules()), hashlib.sha256(kdkit.digest_weights(self.module).encode())
        for layer in layers:
            for name, value in vars(layer).items():
                digest.update(b"" if name in ("training", "_parameters", "_buffers") else _as_bytes(value))
        digest.update(bytes(parameter.requires_grad for parameter in self.module.parameters()))
        return self.options.factory.product_digest(set(map(type, layers))) + digest.hexdigest()

    def logits(self, inputs: Any) -> Tensor:
        return (
            self.module.in_batches(super().logits, inputs)
            if isinstance(self.module, Program)
            else super().logits(inputs)
        )

    def predict(self, inputs: Any) -> Tensor:
        first, factory = next(iter(inputs.values())) if isinstance(inputs, dict) else inputs, self.options.factory
        with (
            factory.in_use() if self._has_run else factory.watched(),  # a model may read its files at its first call
            torch.autocast(first.device.type, enabled=False) if self._is_quantised else nullcontext(),
        ):
            logits = _logits_in(self._called_with(inputs) if isinstance(inputs, dict) else self.module(inputs))
        self._has_run = True
        return logits.reshape(first.shape[0], -1) if logits.dim() < 2 else logits  # after a `squeeze()`

    def _called_with(self, inputs: dict[str, Tensor]) -> Any:
        """The inputs that `forward` names. If it names none: the dict itself, or else its one tensor."""
        if [parameter.kind for parameter in self._signature.values()] == [inspect.Parameter.VAR_KEYWORD]:
            return self.module(**inputs)
        if named := {name: tensor for name, tensor in inputs.items() if name in self._signature}:
            for name in inputs.keys() - named.keys():
                if meant := kdkit.nearest(name, self._signature.keys() - named.keys(), cutoff=0.4):
                    kdkit.warn_once(f"{type(self.module).__name__} takes no `{name}`, and is not given it; {meant}")
            return self.module(**named)
        try:
            return self.module(inputs)
        except TypeError, AttributeError, RuntimeError:
            if len(inputs) > 1:
                raise
            return self.module(*inputs.values())


def _as_bytes(value: Any, depth: int = 4) -> bytes:
    """Empty for anything but plain data, and for paths, since a moved project is the same one."""
    if is_dataclass(value) or isinstance(value, SimpleNamespace | Namespace):  # a model's configuration
        value = getattr(value, "__dict__", None)
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return b"".join(_as_bytes(item, depth - 1) for item in items if depth)
    if torch.is_tensor(value):
        return _as_bytes(torch.as_tensor(value.detach().to_dense().cpu(), dtype=torch.complex128).numpy())
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.tobytes()
    is_plain = isinstance(value, int | float | np.number) or (isinstance(value, str) and os.sep not in value)
    return repr(value).encode() if is_plain else b""


def _copied(module: nn.Module) -> nn.Module:
    """Since it is about to be moved, frozen or trained. `weight_norm` leaves tensors that refuse to be copied."""
    derived = (x for layer in module.modules() for x in vars(layer).values() if torch.is_tensor(x) and not x.is_leaf)
    with torch.no_grad():
        return copy.deepcopy(module, {id(tensor): tensor.clone() for tensor in derived})


def _logits_in(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        output = output.get("logits", output.get("out", output))
    elif isinstance(output, tuple | list) and output:
        output = getattr(output, "logits", output[0])
    if not torch.is_tensor(output):
        found = f"a dict of {list(output)}" if isinstance(output, Mapping) else type(output).__name__
        raise kdkit.KdkitError(
            f"it must give a tensor, a tuple that starts with one, or a dict with `logits`, not {found}"
        )
    return output
