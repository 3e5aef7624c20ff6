"""`train.compile`."""

from torch import nn

from kdkit.interfaces.networks import Network


def compile_body(network: Network) -> None:
    """In place, part by part. The head and tapped layers stay eager, since their hooks are new at every step."""
    hooked = [f"{name}." for name in (network.head_layer, *network.taps) if name]

    def visit(module: nn.Module, prefix: str) -> None:
        for name, part in module.named_children():
            path = f"{prefix}{name}."
            if path not in hooked and (
                type(part).forward is nn.Module.forward or any(h.startswith(path) for h in hooked)
            ):
                visit(part, path)
            elif path not in hooked and next(part.children(), None) is not None:
                part.compile(mode="reduce-overhead")  # with CUDA graphs, where there is a GPU

    visit(network.bare(), "")
