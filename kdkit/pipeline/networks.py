"""Builds a recipe's models: the architecture, then its head, then its weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from kdkit.errors import KdkitError
from kdkit.interfaces.networks import FIND, Head, Network, Student, Teacher
from kdkit.interfaces.values import Batch, DataSpec, Output, OutputShape
from kdkit.maths.layers import Survey, survey
from kdkit.pipeline.vocabulary import matching_columns
from kdkit.recipe.model import Choice
from kdkit.store.fingerprint import by_contents
from kdkit.text_tables import read_names
from kdkit.weights import Weights, load_exactly, read_weights, snapshot, strip_wrappers

Example = Callable[[dict[str, Any]], Batch]
"""One sample, in the given rendering."""


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def build_network(
    choice: Choice,
    data: DataSpec,
    seed: int,
    weights: Path | None = None,
    example: Example | None = None,
    student: Student | None = None,
) -> Any:
    """With the `weights` that a run trained or else, to start from, the recipe's `checkpoint` or published ones."""
    path = weights or choice.slot.checkpoint
    tensors, origin = read_weights(path) if path else (None, {})
    # Weights mean what they do only for inputs like those that they were trained on.
    asked = {key: value for key, value in origin.get("rendering", {}).items() if key in data.rendering}
    with seeded(seed):
        network: Network = choice.component(choice.options, replace(data, asked=asked | choice.slot.input))
        if student and isinstance(network, Teacher):
            network.attach(student)
        sample = example(network.rendering) if example else _blank(origin.get("example"))
        network.origin = _origin(choice, network, sample)
        mismatch = f"{path or 'its own weights'} does not fit '{choice.name}' as this recipe sets it up:"
        if tensors is not None:
            tensors = _as_saved(network, tensors, origin, mismatch)
        elif choice.pretrained:
            tensors = network.published_weights()
        if weights is None:
            listed = choice.slot.classes
            network.classes = (read_names(listed) if isinstance(listed, Path) else listed) or network.classes
        _assemble(network, choice, tensors, sample, weights is None and _will_train(choice), mismatch)
    return network


def _will_train(choice: Choice) -> bool:
    return bool(getattr(choice.slot, "train", True) or choice.kind == "trainable")


def _as_saved(network: Network, tensors: Weights, origin: dict[str, Any], mismatch: str) -> Weights:
    for key, wanted in network.origin.items():
        if key not in ("classes", "rendering", "example") and origin.get(key, wanted) != wanted:
            raise KdkitError(f"{mismatch} it was trained with {key} = {origin[key]!s:.100}, not {wanted!s:.100}")
    network.classes = origin.get("classes")
    try:
        return network.adapt_checkpoint(strip_wrappers(tensors, network.bare()))
    except KdkitError as error:
        raise KdkitError(f"{mismatch} {error}") from None


def _assemble(
    network: Network, choice: Choice, tensors: Weights | None, sample: Batch | None, will_train: bool, mismatch: str
) -> None:
    if network.head_layer == FIND:
        linear = [name for name, layer in network.bare().named_modules() if isinstance(layer, nn.Linear)]
        network.head_layer = look_inside(network, sample).head if sample else (linear or [None])[-1]
    if will_train and tensors is None and network.classes is not None:
        tensors = snapshot(network.bare())  # whatever its constructor loaded, to be matched like any other weights
    saved = (tensors or {}).get(f"{network.head_layer}.weight")
    if head := choice.parts.get("head"):
        _attach_head(network, head, sample)
    elif network.head_layer and isinstance(layer := network.head(), nn.Linear):
        if will_train:
            # A student from nothing is left as its author made it, and refused later if that does not fit.
            adapts = tensors is not None or choice.pretrained or hasattr(choice.slot, "train")
            rows = network.data.outputs if adapts else layer.out_features
        else:
            rows = len(saved) if saved is not None and saved.dim() == 2 else layer.out_features
        if rows != layer.out_features:
            network.bare().set_submodule(network.head_layer, nn.Linear(layer.in_features, rows, layer.bias is not None))
    if tensors is not None:
        unused_head = will_train or getattr(choice.slot, "features_only", False)
        load_exactly(network.bare(), _with_fitting_head(network, tensors) if unused_head else tensors, mismatch)
    if will_train:
        network.classes = None  # they are the data's from here on


def _attach_head(network: Network, choice: Choice, sample: Batch | None) -> None:
    if not isinstance(old := network.head(), nn.Linear | Head):
        raise KdkitError(f"`head` replaces a linear layer, and that of '{network.name}' is not one")
    head: Head = choice.component(choice.options, old.in_features, network.data.outputs)
    if type(head).attach is not Head.attach:
        layers = look_inside(network, sample).layers if sample else {}
        backbone = {name: layer for name, layer in layers.items() if not name.startswith(f"{network.head_layer}.")}
        head.attach(OutputShape(None, {"pooled": (old.in_features,)}, backbone))
        network.taps = {name: layers[name] for name in head.reads}
    network.bare().set_submodule(str(network.head_layer), head)


def _with_fitting_head(network: Network, tensors: Weights) -> Weights:
    """A head of another kind or for other classes starts afresh. One for these classes follows the data's order."""
    if network.head_layer is None:
        return tensors
    prefix, own = f"{network.head_layer}.", network.bare().state_dict()
    fresh = {key: value for key, value in own.items() if key.startswith(prefix)}
    saved = {key: value for key, value in tensors.items() if key.startswith(prefix)}
    backbone = {key: value for key, value in tensors.items() if key not in saved}
    if isinstance(network.head(), nn.Linear) and (matrix := saved.get(f"{prefix}weight")) is not None:
        columns = matching_columns(network.classes, len(matrix), network.data.classes)
        if columns is None or len(columns) != len(fresh[f"{prefix}weight"]):
            return backbone | fresh
        return backbone | {key: value[columns] if len(value) == len(matrix) else value for key, value in saved.items()}
    return backbone | fresh | {key: saved[key] for key in fresh if key in saved and saved[key].shape == own[key].shape}


def _origin(choice: Choice, network: Network, sample: Batch | None) -> dict[str, Any]:
    """Saved with weights: what they mean beyond their shapes, and enough of an input to look inside the model."""
    data, inputs = network.data, sample.inputs if sample else {}
    decisive = by_contents(choice.options, set(type(choice.options).model_fields) - set(choice.component.bound_to))
    example = {
        name: [str(tensor.dtype).removeprefix("torch."), *tensor.shape]
        for name, tensor in (inputs if isinstance(inputs, dict) else {"": inputs}).items()
    }
    return decisive | data.details | {"classes": data.classes, "rendering": network.rendering, "example": example}


def _blank(example: dict[str, list[Any]] | None) -> Batch | None:
    if not example:
        return None
    inputs = {name: torch.ones(shape, dtype=getattr(torch, dtype)) for name, (dtype, *shape) in example.items()}
    return Batch.of(inputs.get("", inputs))


def look_inside(network: Network, sample: Batch, run: Callable[[], Output] | None = None) -> Survey:
    try:
        return survey(network.bare(), sample.inputs, lambda: (run() if run else network.forward(sample)).logits)
    except (RuntimeError, TypeError, ValueError, AssertionError, AttributeError, IndexError, KeyError) as error:
        inputs = sample.inputs if isinstance(sample.inputs, dict) else {"its input": sample.inputs}
        given = ", ".join(f"{name} as {tensor.dtype} {list(tensor.shape)}" for name, tensor in inputs.items())
        raise KdkitError(f"it fails on one sample, given {given}: {type(error).__name__}: {error}") from error


def measure(network: Network, sample: Batch, run: Callable[[], Output]) -> tuple[Output, OutputShape, dict[str, int]]:
    """What `run` gives for one sample, with the parameters and the FLOPs of its products and convolutions."""
    layers = look_inside(network.eval(), sample, run).layers
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        output = run()
    size = {"parameters": network.parameter_count(), "flops": counter.get_total_flops()}
    return output, replace(output.shape, layers=layers), size
