"""SL-GCN's regulariser: drop patches of joints, then spans of frames, most often where activations are strong."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# The official span is 41 frames at 100 a clip. A fixed 41 would erase the whole of a shorter clip.
SPAN_SHARE = 0.41


class DropGraph(nn.Module):
    neighbours: Tensor

    def __init__(self, adjacency: Tensor) -> None:
        super().__init__()
        self.rate = 0.0
        self.register_buffer("neighbours", (adjacency.sum(0) > 0).float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        strength = x.detach().abs().mean(1).float()  # [batch, frames, joints]
        centres = self._centres(strength.mean(1), patch=self.neighbours.sum(0).mean())
        joints = _rescaled((centres @ self.neighbours == 0).float())[:, None]
        reach = int(SPAN_SHARE * x.shape[2] / 2)
        centres = self._centres((strength * joints).mean(2), patch=2 * reach + 1)
        frames = _rescaled(1 - F.max_pool1d(centres[:, None], 2 * reach + 1, 1, reach))
        return x * (joints[:, None] * frames[..., None]).to(x.dtype)

    def _centres(self, saliency: Tensor, patch: Tensor | int) -> Tensor:
        chance = saliency / saliency.mean().clamp_min(1e-12) * self.rate / patch
        return (torch.rand_like(chance) < chance).float()


def _rescaled(mask: Tensor) -> Tensor:
    """Keeps the mean activation. A batch that lost everything stays zero rather than NaN."""
    return mask / mask.mean().clamp_min(1 / mask.numel())
