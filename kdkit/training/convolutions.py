"""Works around a crash in PyTorch 2.14 and 2.16 on CPUs."""

from functools import partial

from torch import Tensor, nn

NARROW_BELOW = 32  # input channels; 4, 8 and 12 are known to crash or hang, depending on the processor


def avoid_narrow_strided_convolutions(module: nn.Module) -> None:
    """The backward pass of a narrow 1x1 convolution with a stride crashes in channels-last on several threads.

    Such a layer is made to skip pixels first and then use stride 1, which computes the same.
    """
    for layer in module.modules():
        if not isinstance(layer, nn.Conv2d) or layer.kernel_size != (1, 1) or layer.padding != (0, 0):
            continue
        if max(layer.stride) > 1 and layer.in_channels < NARROW_BELOW:
            layer.register_forward_pre_hook(partial(_skip_pixels, layer.stride))
            layer.stride = (1, 1)


def _skip_pixels(stride: tuple[int, ...], _: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0][..., :: stride[0], :: stride[1]]
