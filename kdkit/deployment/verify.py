"""The one check that every deployer's bundle must pass."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kdkit.deployment.export import Export, one_by_one, stretched
from kdkit.deployment.made_up import SAMPLES_IN_A_BUNDLE
from kdkit.edge.predictor import Predictor
from kdkit.edge.samples import as_long_as, check, relative_error
from kdkit.errors import KdkitError
from kdkit.interfaces.task import Task
from kdkit.pipeline.data import Data, in_batches
from kdkit.progress import track
from kdkit.recipe.slots import DeploySlot

MIN_AGREEMENT = {"fp32": 0.999, "fp16": 0.995, "int8": 0.9}
BYTES_COMPARED_AT_ONCE = 2**25


def verify(predictor: Predictor, export: Export, task: Task, data: Data, limits: DeploySlot) -> dict[str, Any]:
    """The whole validation split from raw samples, then seeded views of it, so that one flip is not a whole point."""
    rows = data.rows["val"]
    total = len(rows) if data.source.views == "none" else max(len(rows), limits.check_samples)
    pytorch, bundle, scored, blocks = _Answers(), _Answers(), [], []
    with track(f"Checking the {predictor.manifest['backend']['use']} bundle", total) as advance:
        for chunk, view in _schedule(rows, total):
            batch = data.plain(chunk) if view is None else data.viewed(chunk, view)
            inputs, contexts = export.arrays(batch.inputs), batch.contexts or [None] * len(chunk)
            scored += chunk.tolist()
            for output, context in zip(export.reference(inputs), contexts, strict=True):
                pytorch.add(output, task.decode(output, context))
            if view is None:
                prepared = [predictor.prepare(data.source.raw(row)) for row in chunk]
            else:
                prepared = list(zip(one_by_one(inputs), contexts, strict=True))
            for (one, context), expected in zip(prepared, pytorch.outputs[-len(chunk) :], strict=True):
                output = predictor.infer(one)[0]
                bundle.add(as_long_as(expected, output, predictor.manifest), predictor.decoder.decode(output, context))
            if len(scored) == total or len(pytorch.outputs) * pytorch.outputs[0].nbytes >= BYTES_COMPARED_AT_ONCE:
                blocks.append(_Block.of(task, pytorch.take_outputs(), bundle.take_outputs()))
            advance(len(chunk))

    def metrics(predictions: list[Any]) -> dict[str, float]:
        return (
            task.metrics(predictions, data.source.samples.targets[scored[: len(predictions)]])
            if data.has_labels
            else {}
        )

    before, after = metrics(pytorch.predictions), metrics(bundle.predictions)
    figures = {
        "agreement": sum(block.agreement * block.samples for block in blocks) / total,
        "checked_samples": total,
        "output_error": max(block.error for block in blocks),
        "change": after[task.metric] - before[task.metric] if before else None,
        "val": metrics(bundle.predictions[: len(rows)]),
    }
    if faults := [*_shortfalls(figures, predictor, task, limits), *_wrong_outputs(predictor, export, blocks[0])]:
        precise = predictor.manifest["precision"] == "fp32"
        raise KdkitError("; ".join(faults) + ("" if precise else ". Try `precision: fp32`"))
    return figures


@dataclass
class _Answers:
    outputs: list[np.ndarray] = field(default_factory=list)
    predictions: list[Any] = field(default_factory=list)

    def add(self, output: np.ndarray, prediction: Any) -> None:
        self.outputs.append(output)
        self.predictions.append(prediction)

    def take_outputs(self) -> np.ndarray:
        outputs, self.outputs = np.stack(self.outputs), []
        return outputs


@dataclass(frozen=True)
class _Block:
    samples: int
    agreement: float
    error: float
    first_error: float
    """That of its first few samples, which is what a bundle's tolerance is meant for."""

    @classmethod
    def of(cls, task: Task, expected: np.ndarray, outputs: np.ndarray) -> _Block:
        errors = (relative_error(outputs[:count], expected[:count]) for count in (None, SAMPLES_IN_A_BUNDLE))
        return cls(len(expected), task.agreement(expected, outputs), *errors)


def _schedule(rows: np.ndarray, total: int) -> Iterator[tuple[np.ndarray, int | None]]:
    """Batches of rows with their view number; None is the plain sample."""
    for lap, start in enumerate(range(0, total, len(rows))):
        for chunk in in_batches(rows[: total - start]):
            yield chunk, lap - 1 if lap else None


def _shortfalls(figures: dict[str, Any], predictor: Predictor, task: Task, limits: DeploySlot) -> Iterator[str]:
    least = MIN_AGREEMENT[predictor.manifest["precision"]] if limits.min_agreement is None else limits.min_agreement
    if not figures["agreement"] >= least:
        yield f"it agrees with PyTorch on {figures['agreement']:.2%} of the samples; `min_agreement` is {least:.2%}"
    if figures["change"] is not None and not figures["change"] >= -limits.max_drop - 1e-9:
        yield f"its {task.metric} is {-figures['change']:.4f} below PyTorch's; `max_drop` is {limits.max_drop}"


def _wrong_outputs(predictor: Predictor, export: Export, real: _Block) -> Iterator[str]:
    """For real samples, for made-up ones, and at the ends of any dynamic shape, which an exporter may have fixed."""
    tolerance = predictor.manifest["tolerance"]
    is_exact = predictor.manifest["precision"] == "fp32"  # rounding may cost more on inputs unlike the data's
    if not (error := max(real.first_error, check(predictor)["error"] if is_exact else 0)) <= tolerance:
        yield f"its outputs differ from PyTorch's by {error:.2g}, and {tolerance:.2g} is allowed"
    for end in ("min_shape", "max_shape"):
        specs = predictor.manifest["inputs"]
        if all(spec[end] == spec["shape"] for spec in specs):
            continue
        samples = list(export.samples("val", specs[0][end][0]))
        inputs = {s["name"]: stretched(np.concatenate([one[s["name"]] for one in samples]), s[end]) for s in specs}
        if (error := relative_error(predictor.infer(inputs), export.reference(inputs))) > tolerance:
            yield f"at shape {specs[0][end]} its outputs differ from PyTorch's by {error:.2g}"
