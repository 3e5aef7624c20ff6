"""Gives a model the head that its recipe, its data or its weights call for."""

from torch import nn

from kdkit.errors import KdkitError
from kdkit.interfaces.networks import FIND, Head, Network
from kdkit.interfaces.values import Batch, OutputShape
from kdkit.maths.layers import could_be_head
from kdkit.pipeline.measuring import look_inside
from kdkit.pipeline.vocabulary import matching_columns
from kdkit.recipe.model import Choice
from kdkit.weights import Weights


def fit_head(network: Network, choice: Choice, tensors: Weights | None, sample: Batch | None, will_train: bool) -> None:
    if network.head_layer == FIND:
        _find_head(network, sample)
    if head := choice.parts.get("head"):
        _attach_head(network, head, sample)
    elif network.head_layer and could_be_head(network.head()):
        saved = (tensors or {}).get(f"{network.head_layer}.weight")
        if not will_train and saved is not None and saved.dim() > 1:
            _resize_head(network, len(saved))
        # A student from nothing is left as its author made it, and refused later if that does not fit.
        elif will_train and (tensors is not None or choice.pretrained or choice.is_teacher):
            _resize_head(network, network.data.outputs)


def _find_head(network: Network, sample: Batch | None) -> None:
    if sample is None:
        linear = [name for name, layer in network.bare().named_modules() if isinstance(layer, nn.Linear)]
        network.head_layer = linear[-1] if linear else None
    else:
        found = look_inside(network, sample)
        network.head_layer, network.ending = found.head, found.ending


def _resize_head(network: Network, outputs: int) -> None:
    old = network.head()
    rows, inputs = old.get_parameter("weight").shape[:2]
    if rows != outputs:
        is_linear = isinstance(old, nn.Linear)
        new = nn.Linear(inputs, outputs, old.bias is not None) if is_linear else nn.Conv2d(inputs, outputs, 1)
        network.bare().set_submodule(str(network.head_layer), new)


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


def with_fitting_head(network: Network, tensors: Weights) -> Weights:
    """A head of another kind or for other classes starts afresh. One for these classes follows the data's order."""
    if network.head_layer is None:
        return tensors
    prefix, own = f"{network.head_layer}.", network.bare().state_dict()
    fresh = {key: value for key, value in own.items() if key.startswith(prefix)}
    saved = {key: value for key, value in tensors.items() if key.startswith(prefix)}
    backbone = {key: value for key, value in tensors.items() if key not in saved}
    if could_be_head(network.head()) and (matrix := saved.get(f"{prefix}weight")) is not None:
        columns = matching_columns(network.classes, len(matrix), network.data.classes)
        if columns is None or len(columns) != len(fresh[f"{prefix}weight"]):
            return backbone | fresh
        return backbone | {key: value[columns] if len(value) == len(matrix) else value for key, value in saved.items()}
    return backbone | fresh | {key: saved[key] for key in fresh if key in saved and saved[key].shape == own[key].shape}
