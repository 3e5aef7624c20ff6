"""The one check that every deployer's bundle must pass."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kdkit.deployment.export import Export, one_by_one, stretched
from kdkit.edge.predictor import Predictor
from kdkit.edge.samples import as_long_as, check, relative_error
from kdkit.errors import KdkitError
from kdkit.interfaces.task import Task
from kdkit.pipeline.data import Data, in_batches
from kdkit.progress import track
from kdkit.recipe.slots import DeploySlot

MIN_AGREEMENT = {"fp32": 0.999, "fp16": 0.995, "int8": 0.9}


def verify(predictor: Predictor, export: Export, task: Task, data: Data, limits: DeploySlot) -> dict[str, Any]:
    """The whole validation split from raw samples, then seeded views of it, so that one flip is not a whole point."""
    rows = data.rows["val"]
    total = len(rows) if data.source.views == "none" else max(len(rows), limits.check_samples)
    labels = data.source.samples.targets
    pytorch, bundle, targets = _Answers(), _Answers(), []
    with track(f"Checking the {predictor.manifest['backend']['use']} bundle", total) as advance:
        for chunk, view in _schedule(rows, total):
            batch = data.plain(chunk) if view is None else data.viewed(chunk, view)
            inputs, contexts = export.arrays(batch.inputs), batch.contexts or [None] * len(chunk)
            targets.append(labels[chunk])
            for output, context in zip(export.reference(inputs), contexts, strict=True):
                pytorch.add(output, task.decode(output, context))
            if view is None:
                prepared = [predictor.prepare(data.source.raw(row)) for row in chunk]
            else:
                prepared = list(zip(one_by_one(inputs), contexts, strict=True))
            for (one, context), expected in zip(prepared, pytorch.outputs[-len(chunk) :], strict=True):
                output = predictor.infer(one)[0]
                bundle.add(as_long_as(expected, output, predictor.manifest), predictor.decoder.decode(output, context))
            advance(len(chunk))
    before, after = (task.metrics(side.predictions, np.concatenate(targets)) for side in (pytorch, bundle))
    figures = {
        "agreement": task.agreement(np.stack(pytorch.outputs), np.stack(bundle.outputs)),
        "checked_samples": total,
        "output_error": relative_error(np.stack(bundle.outputs), np.stack(pytorch.outputs)),
        "change": after[task.metric] - before[task.metric] if before else None,
        "val": task.metrics(bundle.predictions[: len(rows)], labels[rows]),
    }
    if faults := [*_shortfalls(figures, predictor, task, limits), *_wrong_outputs(predictor, export)]:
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


def _wrong_outputs(predictor: Predictor, export: Export) -> Iterator[str]:
    """The device's own check, and the ends of any dynamic shape, which tracing can silently fix in place."""
    if not (report := check(predictor))["ok"]:
        yield f"its outputs differ from PyTorch's by {report['error']:.2g}, and {report['tolerance']:.2g} is allowed"
    for end in ("min_shape", "max_shape"):
        specs = predictor.manifest["inputs"]
        if all(spec[end] == spec["shape"] for spec in specs):
            continue
        samples = list(export.samples("val", specs[0][end][0]))
        inputs = {s["name"]: stretched(np.concatenate([one[s["name"]] for one in samples]), s[end]) for s in specs}
        if (error := relative_error(predictor.infer(inputs), export.reference(inputs))) > report["tolerance"]:
            yield f"at shape {specs[0][end]} its outputs differ from PyTorch's by {error:.2g}"
