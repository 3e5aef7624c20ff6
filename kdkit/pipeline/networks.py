"""Builds a recipe's models, loads their checkpoints and measures them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from kdkit.errors import KdkitError
from kdkit.interfaces.networks import Network
from kdkit.interfaces.values import DataSpec, Output
from kdkit.recipe.document import Document
from kdkit.recipe.model import Choice
from kdkit.recipe.validation import Checker
from kdkit.registry import Registry
from kdkit.store.fingerprint import by_contents
from kdkit.weights import load_exactly, read_weights, strip_wrappers


def build_model(block: str | dict[str, Any], data: DataSpec) -> Network:
    """The model that a recipe's `student` block describes, with its `checkpoint` if it names one."""
    checker = Checker(Document({"student": block}, {(): "build_model"}), Registry())
    choice = checker.required("student")
    checker.problems.raise_if_any()
    return build_network(choice, data, seed=int(torch.randint(2**31, ()))).eval()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def build_network(choice: Choice, data: DataSpec, seed: int, weights: Path | None = None) -> Any:
    """With `weights` if given, or else the recipe's `checkpoint` if it has one."""
    with seeded(seed):
        network: Network = choice.component(choice.options, data)
        tensors, path = None, weights or choice.slot.checkpoint
        mismatch = f"{path} does not fit '{choice.name}' as this recipe sets it up:"
        if path:
            tensors, origin = read_weights(path)
            tensors = network.adapt_checkpoint(strip_wrappers(tensors, network.bare()))
            if weights is None:
                _check_origin(origin, origin_of(choice, data), mismatch)
        if head := choice.parts.get("head"):
            # A checkpoint with the model's own head gives the backbone, provided that the new head is then trained.
            will_train = weights is None and getattr(choice.slot, "train", True)
            if will_train and tensors and f"{network.head_layer}.weight" in tensors:
                load_exactly(network.bare(), tensors, mismatch)
                tensors = None
            _replace_head(network, head)
    if tensors is not None:
        load_exactly(network.bare(), tensors, mismatch)
    return network


def _replace_head(network: Network, head: Choice) -> None:
    if not isinstance(layer := network.head(), nn.Linear):
        raise KdkitError(f"`head` replaces a linear layer, and that of '{network.name}' is not one")
    new_head = head.component(head.options, layer.in_features, layer.out_features)
    network.bare().set_submodule(str(network.head_layer), new_head)


def origin_of(choice: Choice, data: DataSpec) -> dict[str, Any]:
    """Saved with weights: what must match for them to mean the same, beyond their shapes."""
    decisive = {key: value for key, value in by_contents(choice.options).items() if key in choice.component.bound_to}
    return {"use": choice.name, **decisive, "classes": data.classes, **data.details}


def _check_origin(saved: dict[str, Any], wanted: dict[str, Any], mismatch: str) -> None:
    for key in wanted:
        if key in saved and saved[key] != wanted[key]:
            raise KdkitError(f"{mismatch} it was trained with {key} = {saved[key]!s:.100}, not {wanted[key]!s:.100}")


def measure(network: Network, forward: Callable[[], Output]) -> tuple[Output, dict[str, int]]:
    """What `forward` gives for one sample, with the parameters and the FLOPs of its products and convolutions."""
    network.eval()
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        output = forward()
    return output, {"parameters": sum(p.numel() for p in network.parameters()), "flops": counter.get_total_flops()}
