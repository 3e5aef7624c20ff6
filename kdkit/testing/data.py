"""The contracts of data sources and tasks."""

import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from kdkit.deployment.bundle import check_self_contained
from kdkit.interfaces.values import Output
from kdkit.pipeline.components import Block
from kdkit.pipeline.scoring import Exam
from kdkit.testing.common import choice_of, opened, require, require_close


def check_data_source(component: type, /, **options: Any) -> None:
    """Its arrays agree, a view depends on its sample and number alone, and the device prepares what training sees."""
    with opened(choice_of(component, "data", options)) as (data, _):
        source, rows = data.source, data.rows["train"][:4]
        sizes = {len(values) for values in asdict(source.samples).values() if isinstance(values, np.ndarray)}
        require(len(sizes) == 1, "each array of `samples` needs one value a sample")
        require(len(set(source.samples.ids.tolist())) == sizes.pop(), "the samples' ids must differ")
        require(json.loads(json.dumps(asdict(source.spec))) == asdict(source.spec), "`spec` must hold JSON values")

        if source.views != "random":
            together, apart = data.viewed(rows, 3), [data.viewed(rows[[n]], 3) for n in range(len(rows))]
            for position, alone in enumerate(apart):
                breach = "a view must not depend on its batch, nor on anything but `draws`"
                require_close(_rows_of(together.inputs, position), _rows_of(alone.inputs, 0), breach)

        edge = source.edge()
        check_self_contained(edge)
        if not edge.guests:  # those are importable only from inside a bundle
            preparer, plain = edge.code.Preparer(json.loads(json.dumps(edge.settings))), data.plain(rows)
            for position, row in enumerate(rows):
                prepared = preparer.prepare(source.raw(row))[0]
                breach = "the `Preparer` must give what `inputs` gives without draws"
                given = _rows_of(plain.inputs, position)
                if source.open_frames and source.time_axis:  # without the padding
                    given = given.take(range(prepared.shape[source.time_axis - 1]), source.time_axis - 1)
                require_close(prepared, given, breach, tolerance=1e-3)


def _rows_of(inputs: Any, position: int) -> Any:
    return (
        {name: x[position].numpy() for name, x in inputs.items()}
        if isinstance(inputs, dict)
        else inputs[position].numpy()
    )


def check_task(component: type, /, data: Block, logits: tuple[int, ...] | None = None, **options: Any) -> None:
    """On a recipe's `data` block. `logits` is one sample's shape, if it is not a value for each class."""
    with opened(data, choice_of(component, "task", options)) as (samples, task):
        shape, rows = logits or (samples.spec.outputs,), samples.supervised_rows[:4]
        task.check(samples.source.samples.targets[rows], shape)
        batch = samples.viewed(rows, 0, copies=task.views_per_sample)
        given = torch.randn(len(batch), *shape, requires_grad=True)
        loss = task.loss(given, batch)
        require(loss.dim() == 0 and loss.isfinite(), "its loss must be a finite scalar")
        require(torch.autograd.grad(loss, given)[0].abs().sum() > 0, "its loss must have a gradient")
        if task.learns_from_labels and samples.source.samples.labelled is not None:
            unlabelled = replace(batch, labelled=torch.zeros_like(batch.labelled))
            require(task.loss(given, unlabelled) == 0, "its loss must pass over samples without a label")

        apart = task.divergence(given[:, None], torch.stack([given, given.flip(0)], 1), 2.0)
        require(apart.shape == (len(batch), 2), "its divergence must give [batch, teachers]")
        require(apart[:, 0].abs().max() < 1e-5 < apart[:, 1].mean(), "its divergence must be 0 for equal outputs alone")
        outputs, others = (np.random.default_rng(seed).normal(size=(50, *shape)).astype(np.float32) for seed in (0, 1))
        require(abs(task.agreement(outputs, outputs) - 1) < 1e-6, "equal outputs must agree fully")
        require(0 <= task.agreement(outputs, others) < 0.9, "unrelated outputs must not agree")

        check_self_contained(task.edge())
        json.dumps(task.edge().settings)

        def guess(batch: Any) -> Output:
            return Output(torch.randn(len(batch), *shape), {"pooled": torch.randn(len(batch), 4)})

        scores = Exam(guess, task, samples, torch.device("cpu")).score("val")
        require(np.isfinite(scores.get(task.metric, np.nan)), f"its scores must include `{task.metric}`")
