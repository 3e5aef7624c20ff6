"""The samples in a bundle, and the check that this machine reproduces PyTorch's outputs for them."""

import os
from typing import Any, Callable, Dict, List, Sequence, Tuple

import numpy as np

from .predictor import Predictor

SAMPLES = "samples.npz"


def write_samples(folder: str, raws: Sequence[Any], inputs: Dict[str, np.ndarray], expected: np.ndarray) -> None:
    arrays: Dict[str, Any] = {"input/" + name: array for name, array in inputs.items()}
    for number, raw in enumerate(raws):
        for key, value in raw.items() if isinstance(raw, dict) else [("", raw)]:
            arrays["raw/{}/{}".format(number, key)] = value
    np.savez_compressed(os.path.join(folder, SAMPLES), expected=expected, **arrays)


def read_samples(predictor: Predictor) -> Tuple[List[Any], Callable[[Any], Any], np.ndarray]:
    """The samples, the function that gives the inputs and the context for one, and PyTorch's output for each.

    They are raw samples if the data source could make some up, and otherwise the network's own inputs.
    """
    with np.load(os.path.join(predictor.folder, SAMPLES), allow_pickle=False) as archive:
        expected = archive["expected"]
        raws: List[Dict[str, Any]] = [{} for _ in expected]
        for name in archive.files:
            if name.startswith("raw/"):
                _, number, key = name.split("/", 2)
                value = archive[name]
                raws[int(number)][key] = value.tolist() if value.ndim == 0 or value.dtype.kind == "U" else value
        if any(raws):
            return [raw.get("", raw) for raw in raws], predictor.prepare, expected
        inputs = {spec["name"]: archive["input/" + spec["name"]] for spec in predictor.manifest["inputs"]}
    samples = [{name: array[row : row + 1] for name, array in inputs.items()} for row in range(len(expected))]
    return samples, lambda sample: (sample, None), expected


def relative_error(outputs: np.ndarray, expected: np.ndarray) -> float:
    """The worst sample's error, as a share of a typical output's length."""
    errors = np.linalg.norm((outputs - expected).reshape(len(expected), -1), axis=1)
    return float(errors.max() / max(np.linalg.norm(expected.ravel()) / np.sqrt(len(expected)), 1e-12))


def as_long_as(expected: np.ndarray, output: np.ndarray, manifest: Dict[str, Any]) -> np.ndarray:
    """Where samples keep their own lengths, PyTorch's outputs go on over their padding, which is not compared."""
    if not manifest.get("own_lengths") or output.shape[:-1] != expected.shape[:-1]:
        return output
    return np.concatenate([output, expected[..., output.shape[-1] :]], -1)


def check(predictor: Predictor) -> Dict[str, Any]:
    """From raw samples if there are any, so that this machine's NumPy is checked along with its engine."""
    raws, prepare, expected = read_samples(predictor)
    each = (predictor.infer(prepare(raw)[0])[0] for raw in raws)
    outputs = np.array([as_long_as(wanted, output, predictor.manifest) for wanted, output in zip(expected, each)])
    error, tolerance = relative_error(outputs, expected), predictor.manifest["tolerance"]
    return {
        "ok": error <= tolerance,
        "samples": len(raws),
        "error": error,
        "tolerance": tolerance,
        "precision": predictor.manifest["precision"],
        "backend": predictor.backend.describe(),
    }
