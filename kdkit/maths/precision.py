"""Keeps float32 where PyTorch would use less."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN rounds a float32 convolution's inputs to 10 bits."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


class Float32Outputs(TorchFunctionMode):
    """Runs each linear layer with at most this many outputs in float32, so that what follows it is float32 too."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self._outputs = outputs

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is F.linear and len(args) > 1 and len(args[1]) <= self._outputs:
            with torch.autocast(args[0].device.type, enabled=False):
                return function(args[0].float(), *args[1:], **(kwargs or {}))
        return function(*args, **(kwargs or {}))
