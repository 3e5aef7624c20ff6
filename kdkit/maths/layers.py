"""Looks inside any module: which layers it runs, what they give, and which one is its head."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

type Shape = tuple[int, ...]
type Ending = Literal["head", "squashed", "other"]
"""Whether a model gives what its head does, ends in a softmax or a sigmoid, or does anything else."""

MOST_SPECIAL_TOKENS = 8  # class, distillation and register tokens, which come before the patches
STAGES_OF_A_FLAT_MODEL = 4


@dataclass(frozen=True)
class Layer:
    """What one layer gives for one sample."""

    given: Shape
    channels_last: bool = False
    grid: Shape | None = None
    """The rows and columns of an image's patches, if it gives tokens for them."""

    @property
    def shape(self) -> Shape:
        """As a strategy sees it: channels first, and an image's tokens as a map."""
        return (self.given[-1], *(self.grid or self.given[:-1])) if self.channels_last else self.given

    @property
    def kind(self) -> str:
        if len(self.given) == 2:
            return "tokens" if self.channels_last else "sequence"
        return "vector" if len(self.given) == 1 else "map"

    def arrange(self, tensor: Tensor) -> Tensor:
        if self.grid:
            tensor = tensor[:, -math.prod(self.grid) :].unflatten(1, self.grid)
        # Copied, since an in-place activation may follow.
        return (tensor.movedim(-1, 1) if self.channels_last else tensor).clone()


@dataclass(frozen=True)
class Survey:
    layers: dict[str, Layer]
    """By name, in the order that they finish."""
    head: str | None
    """The layer that makes the logits, if there is one."""
    ending: Ending


@torch.no_grad()
def survey(module: nn.Module, inputs: Any, run: Callable[[], Any]) -> Survey:
    """Watches `run`, which calls `module` on `inputs` and gives its logits."""
    example = _first_tensor(inputs)
    image = example.shape[2:] if example is not None and example.dim() == 4 else None
    layers: dict[str, Layer] = {}
    weighted: list[nn.Module] = []
    candidates: list[tuple[str, nn.Module, Tensor]] = []

    def note(name: str, layer: nn.Module, _: Any, output: Any) -> None:
        if torch.is_tensor(getattr(layer, "weight", None)) and layer.weight.dim():  # type: ignore[operator]
            weighted.append(layer)
        if could_be_head(layer):
            candidates.append((name, layer, output.clone()))
        tensor = _first_tensor(output)
        if tensor is None or tensor.is_nested or tensor.dim() < 2 or not tensor.is_floating_point():
            return
        if example is None or len(tensor) == len(example):
            given = tuple(tensor.shape[1:])
            last = len(given) > 1 and bool(weighted) and _has_channels_last(given, weighted[-1])
            layers.pop(name, None)
            layers[name] = Layer(given, last, _grid(given[0], image) if last and image and len(given) == 2 else None)

    was_training = module.training
    with _hooked(module.eval(), [name for name, _ in module.named_modules() if name], note):
        logits = run()
    module.train(was_training)
    if candidates and isinstance(candidates[-1][1], nn.Conv2d) and weighted[-1] is not candidates[-1][1]:
        candidates.clear()  # a backbone that ends in a convolution and its norm
    return Survey(layers, *_head_among(candidates, logits))


@contextmanager
def tapped(module: nn.Module, layers: Mapping[str, Layer]) -> Iterator[dict[str, Tensor]]:
    """Gives a dict that holds what these layers gave, once `module` has run."""
    found: dict[str, Tensor] = {}

    def keep(name: str, _: nn.Module, __: Any, output: Any) -> None:
        found[name] = layers[name].arrange(_first_tensor(output))

    with _hooked(module, list(layers), keep):
        yield found


def stages_of(layers: Mapping[str, Layer]) -> list[str]:
    """The outermost layer at each resolution or, where all have one resolution, four evenly spaced blocks."""
    by_size: dict[Shape, list[str]] = defaultdict(list)
    for name, layer in layers.items():
        if len(layer.shape) > 1 and math.prod(layer.shape[1:]) > 1:
            by_size[layer.shape[1:]].append(name)
    rank = max(map(len, by_size), default=0)
    groups = [names for size, names in by_size.items() if len(size) == rank]
    if len(groups) == 1 or any(layers[name].grid for names in groups for name in names[-1:]):
        siblings: dict[str, list[str]] = defaultdict(list)
        for name in max(groups, key=len):
            if name.rpartition(".")[2].removeprefix("encoder_layer_").isdecimal():
                siblings[name.rpartition(".")[0]].append(name)
        if len(blocks := max(siblings.values(), key=len, default=[])) >= STAGES_OF_A_FLAT_MODEL:
            return [blocks[len(blocks) * (n + 1) // STAGES_OF_A_FLAT_MODEL - 1] for n in range(STAGES_OF_A_FLAT_MODEL)]
    ends = {min(reversed(names), key=lambda name: name.count(".")) for names in groups}
    return [name for name in layers if name in ends]


@contextmanager
def _hooked(module: nn.Module, names: list[str], hook: Callable[..., None]) -> Iterator[None]:
    with ExitStack() as hooks:
        for name in names:
            hooks.enter_context(module.get_submodule(name).register_forward_hook(partial(hook, name)))
        yield


def _first_tensor(value: Any) -> Any:
    if isinstance(value, Mapping | tuple | list):
        items = value.values() if isinstance(value, Mapping) else value
        return next((item for item in items if torch.is_tensor(item)), None)
    return value if torch.is_tensor(value) else None


def _has_channels_last(given: Shape, latest: Any) -> bool:
    """Judged by the last layer with weights: by where its width shows up, or else by its type."""
    width = getattr(latest, "embedding_dim", None) or getattr(latest, "out_channels", len(latest.weight))
    if (given[0] == width) != (given[-1] == width):
        return bool(given[-1] == width)
    return isinstance(latest, nn.Linear | nn.LayerNorm | nn.Embedding) and (len(given) == 2 or given[0] == width)


def _grid(tokens: int, image: Shape) -> Shape | None:
    """The patches of some size that fill the image, leaving a few tokens over."""
    for patch in range(1, min(image) + 1):
        rows, columns = (side // patch for side in image)
        if 0 <= tokens - rows * columns <= MOST_SPECIAL_TOKENS:
            return rows, columns
    return None


def _head_among(candidates: list[tuple[str, nn.Module, Tensor]], logits: Any) -> tuple[str | None, Ending]:
    """By value, since a model may also run an auxiliary head, or go on to scale or squash what its head gives."""
    if not torch.is_tensor(logits) or logits.dim() != 2:
        return None, "other"
    fitting = [(name, layer, x) for name, layer, x in reversed(candidates) if x.shape[:2] == logits.shape]
    for name, layer, x in fitting:
        if isinstance(layer, nn.Linear) and x.dim() == 2:
            if torch.equal(x, logits):
                return name, "head"
            if any(torch.allclose(made, logits.to(x.dtype)) for made in (x, x.softmax(1), x.sigmoid())):
                return name, "other"
    is_last = fitting and fitting[0][0] == candidates[-1][0]
    is_head = is_last and (fitting[0][2].dim() == 2 or isinstance(fitting[0][1], nn.Conv2d))
    return fitting[0][0] if is_head else None, "other"


def could_be_head(layer: nn.Module) -> bool:
    is_pointwise = isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1) and layer.bias is not None
    return is_pointwise or isinstance(layer, nn.Linear)
