"""What one sample shows of each model: its size, its shapes, its inputs, and how its classes meet the data's."""

import copy
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from kdkit.errors import KdkitError, first_few
from kdkit.interfaces.networks import Head, Network, Teacher
from kdkit.interfaces.values import Output, OutputShape
from kdkit.pipeline.data import Data
from kdkit.pipeline.measuring import measure
from kdkit.pipeline.networks import seeded
from kdkit.pipeline.vocabulary import describe_mismatch, matching_columns
from kdkit.recipe.model import Choice
from kdkit.store.fingerprint import fingerprint
from kdkit.weights import digest_weights

_PROBE_SAMPLES = 8


@dataclass(frozen=True)
class Profile:
    size: dict[str, int]
    """`parameters` and `flops`."""
    shape: OutputShape
    data: Data
    """In this model's rendering."""
    own_weights: str
    """A digest of what no option covers: its layers as built, and the weights that it brings itself."""
    files_read: list[Path]
    columns: list[int] | None = None
    """Which of a teacher's logits are the data's classes, if not all and in order."""
    why_features_only: str | None = None

    def aligned(self, output: Output) -> Output:
        if self.shape.logits is None:
            return replace(output, logits=None)
        return output if self.columns is None else replace(output, logits=output.logits[:, self.columns])


def profile_student(student: Network, choice: Choice, data: Data) -> tuple[Profile, Output]:
    sample = data.example(student.rendering)
    output, shape, size = measure(student, sample, partial(student, sample))
    if choice.users_code():
        _require_repeatable(student, data)
    own_weights = _own_weights(student, choice, data)
    return Profile(size, shape, data.rendered(student.rendering), own_weights, student.files_read()), output


@torch.no_grad()
def _require_repeatable(student: Network, data: Data) -> None:
    samples = data.example(student.rendering, _PROBE_SAMPLES)
    with seeded(0):
        first, second = (student(copy.deepcopy(samples)).logits for _ in range(2))
    if not torch.allclose(first, second, rtol=1e-3, atol=1e-5, equal_nan=True):
        raise KdkitError(
            "it gives other outputs for the same inputs in eval mode, so no score of it would hold. "
            "Does it call `F.dropout` without `training=self.training`?"
        )


def profile_teacher(teacher: Teacher, choice: Choice, data: Data, student: Output, by_label: bool) -> Profile:
    ids = data.source.samples.ids
    if unknown := sorted(set(teacher.lacks(ids.tolist())) & set(ids[data.rows["train"]].tolist())):
        raise KdkitError(
            f"it has no answer for {len(unknown)} of the training samples: {first_few(unknown)}. "
            "Their ids are absent, or could be several samples'"
        )
    sample = data.example(teacher.rendering)
    _, shape, size = measure(teacher, sample, partial(teacher.teach, sample, student))
    profile = Profile(
        size, shape, data.rendered(teacher.rendering), _own_weights(teacher, choice, data), teacher.files_read()
    )
    if shape.logits is None or choice.slot.features_only:
        return replace(profile, shape=replace(shape, logits=None))
    wanted = student.shape.logits
    classes_first = wanted and (len(wanted) == 1 or wanted[0] == len(data.spec.classes))
    if by_label and wanted and classes_first and shape.logits[1:] == wanted[1:] and shape.logits:
        if (columns := matching_columns(teacher.classes, shape.logits[0], data.spec.classes)) is not None:
            in_order = columns == list(range(shape.logits[0]))
            return replace(profile, shape=replace(shape, logits=wanted), columns=None if in_order else columns)
        reason = describe_mismatch(teacher.classes, shape.logits, data.spec.classes)
    elif not by_label:  # embeddings of any width can be compared, and class scores are not embeddings
        if teacher.head_layer and isinstance(teacher.head(), Head) and not teacher.classes:
            return profile
        reason = "it has no projection head"
    elif shape.logits == wanted:
        return profile
    else:
        reason = f"its logits have the shape {list(shape.logits)}, and the student's {list(wanted or ())}"
    if choice.kind == "trainable":
        raise KdkitError(reason)
    return replace(profile, shape=replace(shape, logits=None), why_features_only=reason)


def _own_weights(network: Network, choice: Choice, data: Data) -> str:
    brings_them = choice.pretrained or getattr(network, "kind", None) == "lookup"
    layers = re.sub(r"0x[0-9a-f]+", "", repr(network.bare()))  # without the addresses of any lambdas
    weights: object = brings_them and digest_weights(network)
    if choice.pretrained and choice.users_code() and next(network.parameters(), None) is None:
        # It may wrap another runtime, whose files are opened where kdkit cannot see. Its outputs stand for them.
        with torch.no_grad(), seeded(0):
            logits = network(data.example(network.rendering, _PROBE_SAMPLES)).logits
        weights = [weights, None if logits is None else [f"{x:.2e}" for x in logits.flatten()[:256].tolist()]]
    return fingerprint(layers, weights, network.output_kind, network.fingerprint())
