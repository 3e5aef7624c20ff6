"""A model whose backbone is frozen, as its head's training sees it."""

from torch import Tensor, nn

from kdkit.interfaces.networks import Network
from kdkit.interfaces.values import Batch, Output


class HeadAlone(Network):
    """It trains on stored features, and runs the backbone only the first time that it meets a validation batch."""

    name = "head"

    def __init__(self, network: Network) -> None:
        super().__init__(None, network.data)
        self.module = network.bare()
        self.head_layer, self.origin = network.head_layer, network.origin
        self._whole = network.forward
        self._seen: dict[tuple[str, ...], Tensor] = {}

    def bare(self) -> nn.Module:
        return self.module

    def forward(self, batch: Batch) -> Output:
        if self.head().training:
            return Output(self.head()(batch.inputs))
        if (ids := tuple(batch.ids)) not in self._seen:
            self._seen[ids] = self._whole(batch).features["pooled"]
        return Output(self.head()(self._seen[ids]), {"pooled": self._seen[ids]})
