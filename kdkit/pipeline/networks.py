"""Builds a recipe's models: the architecture, then its head, then its weights."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kdkit.class_lists import read_names
from kdkit.errors import KdkitError
from kdkit.interfaces.networks import FIND, Network, Student, Teacher
from kdkit.interfaces.values import Batch, DataSpec
from kdkit.pipeline.heads import fit_head, with_fitting_head
from kdkit.pipeline.measuring import look_inside
from kdkit.pipeline.output_kinds import settle_output_kind
from kdkit.progress import warn_once
from kdkit.recipe.model import Choice
from kdkit.store.fingerprint import by_contents
from kdkit.weights import Weights, load_exactly, read_weights, snapshot, strip_wrappers

type Example = Callable[[dict[str, Any], int], Batch]
"""Up to so many samples, in the given rendering."""


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            np.random.seed(seed % 2**32)
            random.seed(seed)
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def teacher_seed(choice: Choice, run_seed: int, position: int) -> int:
    """A trainable teacher must not start as the student's twin, or as another peer's."""
    return int(choice.slot.seed + ((run_seed + 1) * 1000 + position if choice.kind == "trainable" else 0))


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
    tensors, origin = read_weights(path, None if weights else choice.slot.checkpoint_key) if path else (None, {})
    # Weights mean what they do only for inputs like those that they were trained on.
    asked = {key: value for key, value in origin.get("rendering", {}).items() if key in data.rendering}
    if choice.is_teacher and not choice.is_trained and weights is None:
        asked |= data.lengths_trained_on(origin)
    published = origin.get("published", choice.pretrained) if origin or not path else False
    with seeded(seed):
        spec = replace(data, asked=asked | choice.slot.input, published=published)
        network: Network = choice.component(choice.options, spec)
        own = {key: x for key, x in network.rendering.items() if x != (data.rendering | spec.asked).get(key)}
        if own and path and not origin and not choice.is_trained:
            warn_once(
                f"{path} does not say how its inputs were prepared. They get what the published weights of "
                f"'{choice.name}' need: {own}. If it was trained otherwise, say so in the model's `input` block."
            )
        if student and isinstance(network, Teacher):
            network.attach(student)
        samples = partial(example, network.rendering) if example else partial(made_up_batch, origin.get("example", {}))
        sample = samples(1) if example or origin.get("example") else None
        finds_head = network.head_layer == FIND
        network.origin = _origin(choice, network, sample)
        mismatch = f"{path or 'its own weights'} does not fit '{choice.name}' as this recipe sets it up:"
        if tensors is not None:
            tensors = _as_saved(network, tensors, origin, mismatch)
        elif choice.pretrained:
            tensors = network.published_weights()
        if weights is None:
            listed = choice.slot.classes
            network.classes = (read_names(listed) if isinstance(listed, Path) else listed) or network.classes
        will_train = weights is None and choice.is_trained
        if will_train and tensors is None and network.classes is not None:
            tensors = snapshot(network.bare())  # whatever its constructor loaded, to be matched like any other weights
        fit_head(network, choice, tensors, sample, will_train)
        if tensors is not None:
            head_is_spare = will_train or getattr(choice.slot, "features_only", False)
            load_exactly(network.bare(), with_fitting_head(network, tensors) if head_is_spare else tensors, mismatch)
        if will_train:
            network.classes = None  # they are the data's from here on
        if sample:
            if finds_head and network.ending == "head" and tensors is not None:
                network.ending = look_inside(network, sample).ending  # a later layer may have started as the identity
            settle_output_kind(network, samples, is_trained=not choice.is_trained)
    return network


def _as_saved(network: Network, tensors: Weights, origin: dict[str, Any], mismatch: str) -> Weights:
    for key, wanted in network.origin.items():
        if key not in ("classes", "rendering", "example") and origin.get(key, wanted) != wanted:
            raise KdkitError(f"{mismatch} it was trained with {key} = {origin[key]!s:.100}, not {wanted!s:.100}")
    network.classes = origin.get("classes")
    try:
        return network.adapt_checkpoint(strip_wrappers(tensors, network.bare()))
    except KdkitError as error:
        raise KdkitError(f"{mismatch} {error}") from None


def _origin(choice: Choice, network: Network, sample: Batch | None) -> dict[str, Any]:
    """Saved with weights: what they mean beyond their shapes, and enough of an input to look inside the model."""
    data, inputs = network.data, sample.inputs if sample else {}
    decisive = by_contents(choice.options, set(type(choice.options).model_fields) - set(choice.component.bound_to))
    example = {
        name: [str(tensor.dtype).removeprefix("torch."), *tensor.shape]
        for name, tensor in (inputs if isinstance(inputs, dict) else {"": inputs}).items()
    }
    decisive |= {"published": data.published}
    return decisive | data.details | {"classes": data.classes, "rendering": network.rendering, "example": example}


def made_up_batch(example: dict[str, list[Any]], count: int) -> Batch:
    """Seeded inputs like the `example` in a model's origin: floats from 0 to 1, and integers that are 0 or 1."""
    generator, inputs = torch.Generator().manual_seed(0), {}
    for name, (dtype, _, *shape) in example.items():
        drawn, kind = torch.rand(count, *shape, generator=generator), getattr(torch, dtype)
        inputs[name] = (drawn if kind.is_floating_point else drawn > 0.3).to(kind)
    return Batch.of(inputs.get("", inputs))
