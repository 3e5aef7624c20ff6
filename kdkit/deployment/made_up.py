"""Made-up samples, with which a bundle checks and times itself without holding any of the user's data."""

from typing import Any

import numpy as np

from kdkit.deployment.export import Arrays, Export
from kdkit.errors import KdkitError
from kdkit.interfaces.data_source import DataSource

SAMPLES_IN_A_BUNDLE = 16
_SAMPLES_SURVEYED = 256
_BLOCKS = 8


def made_up_samples(source: DataSource, export: Export) -> tuple[list[Any], Arrays, np.ndarray]:
    """Raw samples if the source can make them, the network's inputs for those, and PyTorch's outputs."""
    generator = np.random.default_rng(0)
    raws = [raw for _ in range(SAMPLES_IN_A_BUNDLE) if (raw := source.synthetic_raw(generator)) is not None]
    inputs = _prepared(raws, source, export) if raws else _random_inputs(export, generator)
    expected = export.reference(inputs)
    if not len(kept := np.flatnonzero(np.isfinite(expected.reshape(len(expected), -1)).all(1))):
        raise KdkitError("the student's outputs are not finite for made-up inputs in the range of the data's")
    return [raws[row] for row in kept if raws], {name: array[kept] for name, array in inputs.items()}, expected[kept]


def made_up_image(generator: np.random.Generator, height: int, width: int) -> np.ndarray:
    """[height, width, 3] of uint8: blocks of random colours, which compress well."""
    rows, columns = (np.arange(side) * _BLOCKS // side for side in (height, width))
    return generator.integers(40, 216, (_BLOCKS, _BLOCKS, 3), np.uint8)[rows][:, columns]


def _prepared(raws: list[Any], source: DataSource, export: Export) -> Arrays:
    edge = source.edge()
    preparer = edge.code.Preparer(edge.settings)
    each = [preparer.prepare(raw)[0] for raw in raws]
    return {
        name: np.array([one[name] if isinstance(one, dict) else one for one in each], example.dtype)
        for name, example in export.example.items()
    }


def _random_inputs(export: Export, generator: np.random.Generator) -> Arrays:
    """Each value is drawn by itself, around the mean that training samples have there and within their range."""
    samples, inputs = list(export.samples("train", _SAMPLES_SURVEYED)), {}
    for name, example in export.example.items():
        values, shape = np.concatenate([one[name] for one in samples]), (SAMPLES_IN_A_BUNDLE, *example.shape[1:])
        low, high = values.min(0), values.max(0)
        if example.dtype.kind == "f":
            reach = np.minimum(2 * values.std(0), np.minimum((mean := values.mean(0)) - low, high - mean))
            drawn = mean + reach * generator.uniform(-1, 1, shape)
        else:
            drawn = generator.integers(low.astype(int), high.astype(int), shape, endpoint=True)
        inputs[name] = drawn.astype(example.dtype)
    return inputs
