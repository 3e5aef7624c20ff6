"""Any `nn.Module` as a teacher or a student, unchanged."""

import copy
import inspect
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

import kdkit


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

    def build(self) -> nn.Module:
        factory = self.options.factory
        module = factory.resolve()
        # Copied, since it is about to be moved, frozen or trained.
        module = copy.deepcopy(module) if isinstance(module, nn.Module) else factory.call(**self.options.args)
        while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(module, "_orig_mod"):
            module = getattr(module, "_orig_mod", None) or module.module
        if not isinstance(module, nn.Module):
            raise kdkit.KdkitError(f"{factory} must give an nn.Module, not {type(module).__name__}")
        return module.to("cpu", torch.float32)

    def predict(self, inputs: Any) -> Tensor:
        if isinstance(inputs, dict) and (named := self._keywords(inputs)):
            return _logits_in(self.module(**named))
        return _logits_in(self.module(inputs))

    def _keywords(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """The inputs that `forward` names. If it names none, it is given the dict itself."""
        kinds = {name: parameter.kind for name, parameter in self._parameters_of_forward.items()}
        named = {name: tensor for name, tensor in inputs.items() if name in kinds}
        only_keywords = list(kinds.values()) == [inspect.Parameter.VAR_KEYWORD]
        return inputs if only_keywords else named

    @cached_property
    def _parameters_of_forward(self) -> dict[str, inspect.Parameter]:
        return (
            {}
            if isinstance(self.module, torch.jit.ScriptModule)
            else dict(inspect.signature(self.module.forward).parameters)
        )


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
    return output[:, None] if output.dim() == 1 else output
