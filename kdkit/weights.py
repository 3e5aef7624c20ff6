"""Reading and writing weights. Reading never runs code, and never leaves a layer at its random values."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from kdkit.errors import KdkitError, first_few, suggest
from kdkit.files import replacing
from kdkit.progress import warn_once
from kdkit.torch_files import load_without_objects

type Weights = dict[str, Tensor]

_WRAPPER_KEYS = ("state_dict", "model_state_dict", "model", "net")
_COUNTERS = ("total_ops", "total_params")
_DEEPEST_KEY = 3
_OTHER_FILES = {
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    b"\x89HDF": "an HDF5 file, such as Keras saves; convert the model to ONNX",
}


def snapshot(module: nn.Module) -> Weights:
    return {
        key: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for key, tensor in module.state_dict().items()
    }


def digest_weights(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for key, value in module.state_dict().items():
        for part in value if isinstance(value, tuple) else [value]:  # a quantised layer packs several things
            if torch.is_tensor(part):
                dense = (part.dequantize() if part.is_quantized else part.to_dense()).cpu()
                digest.update(save({key: dense.contiguous()}))
    return digest.hexdigest()


def write_weights(path: Path, weights: Weights, origin: dict[str, Any]) -> None:
    """`origin` says what the weights were trained as, which their shapes alone cannot."""
    with replacing(path) as scratch:
        scratch.write_bytes(save(weights, metadata={"kdkit": json.dumps(origin)}))


def read_weights(path: Path, key: str | None = None) -> tuple[Weights, dict[str, Any]]:
    """The tensors, and their `origin` if kdkit wrote the file. `key` chooses among several state dicts."""
    try:
        if path.suffix.lower() == ".safetensors":
            with safe_open(path, "pt") as file:
                # Copied, so that no mapping keeps the file open.
                saved = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        else:
            saved = load_without_objects(path)
    except Exception as error:
        with path.open("rb") as file:
            start = file.read(32)
        for signature, kind in _OTHER_FILES.items():
            if start.startswith(signature):
                raise KdkitError(f"{path} cannot be read as weights: it is {kind}") from error
        raise KdkitError(
            f"{path} cannot be read as weights ({type(error).__name__}). It is damaged, or holds pickled objects, "
            "which kdkit never runs: save `model.state_dict()` or a .safetensors file"
        ) from error
    return _chosen(dict(_state_dicts(saved)), key, path), read_origin(path)


def _state_dicts(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, Weights]]:
    """Each with its dotted key."""
    if _is_state(value) and value:
        yield ".".join(keys), dict(value)
    elif isinstance(value, dict) and len(keys) < _DEEPEST_KEY:
        for key, item in value.items():
            yield from _state_dicts(item, (*keys, key)) if isinstance(key, str) else ()


def _chosen(states: dict[str, Weights], key: str | None, path: Path) -> Weights:
    if key is not None:
        for name, state in states.items():  # a Lightning module keeps several models in one state dict
            prefix = f"{key}.".removeprefix(f"{name}.")
            if prefix and (part := {k.removeprefix(prefix): x for k, x in state.items() if k.startswith(prefix)}):
                return part
        if key not in states:
            raise KdkitError(
                f"{path} has no weights under `checkpoint_key: {key}`; {suggest(key, filter(None, states))}"
            )
        return states[key]
    usual = [name for wrapper in _WRAPPER_KEYS for name in states if name.partition(".")[0] == wrapper]
    if not usual and len(states) != 1:
        cause = (
            f"several, under {first_few(states)}; choose with `checkpoint_key`"
            if states
            else "none; save `model.state_dict()`"
        )
        raise KdkitError(f"{path} cannot be read as weights: it needs one state dict, and has {cause}")
    taken = min(usual or states, key=lambda name: "ema" in name.lower())
    if others := [name for name, state in states.items() if name != taken and 2 * len(state) > len(states[taken])]:
        warn_once(
            f"{path}: the weights under '{taken}' are used; `checkpoint_key` chooses {first_few(others)} instead."
        )
    elif "ema" in re.split(r"[\W_]", taken.lower()):
        warn_once(f"{path}: the averaged weights under '{taken}' are used, since it has no other state dict.")
    return states[taken]


def read_origin(path: Path) -> dict[str, Any]:
    """Empty for a file that kdkit did not write. Whatever reads its weights says so if it is damaged."""
    try:
        with safe_open(path, "pt") as file:
            return dict(json.loads((file.metadata() or {}).get("kdkit", "{}")))
    except SafetensorError, OSError:
        return {}


def _is_state(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(k, str) and torch.is_tensor(v) for k, v in value.items())


def strip_wrappers(weights: Weights, module: nn.Module) -> Weights:
    """Drops the prefixes that DDP, `torch.compile` and Lightning put on every key, and thop's counters."""
    own = module.state_dict().keys()
    weights = {key.replace("_orig_mod.", ""): tensor for key, tensor in weights.items()}
    weights = {key: x for key, x in weights.items() if key in own or key.rpartition(".")[2] not in _COUNTERS}
    if not own.isdisjoint(weights):
        # MMCV saves the averaged weights under their own names, and the plain ones under names such as these.
        spare = {f"ema_{key.replace('.', '_')}" for key in own} - set(own)
        if not spare.isdisjoint(weights):
            warn_once("The checkpoint's `ema_*` tensors are not used: MMCV saves the weights before averaging there.")
        return {key: tensor for key, tensor in weights.items() if key not in spare}
    # A Lightning module holds the model under a name of its own, beside things such as a loss's buffers.
    prefixes = {key.removesuffix(first) for first in list(own)[:1] for key in weights if key.endswith(f".{first}")}
    if len(prefixes) > 1:
        names = first_few(sorted(prefix.removesuffix(".") for prefix in prefixes))
        raise KdkitError(f"it holds several such models, under {names}; choose with `checkpoint_key`")
    for prefix in prefixes:
        return {key.removeprefix(prefix): tensor for key, tensor in weights.items() if key.startswith(prefix)}
    return weights


def load_exactly(module: nn.Module, weights: Weights, mismatch: str) -> None:
    own = module.state_dict()
    # Older files have no batch counters, which inference does not use.
    weights = {key: value for key, value in own.items() if key.endswith("num_batches_tracked")} | weights
    faults = {
        "missing": [key for key in own if key not in weights],
        "unexpected": [key for key in weights if key not in own],
        "of another shape": [
            f"{key} is {list(weights[key].shape)}, not {list(own[key].shape)}"
            for key in own
            if key in weights and weights[key].shape != own[key].shape
        ],
        "not finite": [key for key, tensor in weights.items() if key in own and _spoilt(tensor, own[key])],
    }
    if found := [f"{fault}: {first_few(keys, 3)}" for fault, keys in faults.items() if keys]:
        raise KdkitError("\n  ".join([mismatch, *found]))
    module.load_state_dict(weights)


def _spoilt(saved: Tensor, fresh: Tensor) -> bool:
    """An attention mask may be infinite by design."""
    return not saved.isfinite().all() and bool(fresh.isfinite().all())
