"""timm's models."""

from typing import Any

import torch
from torch import Tensor, nn

import kdkit
from kdkit_vision.models.base import LibraryModel


class Timm(LibraryModel):
    """A timm model, such as `resnet50.a1_in1k`, with the size and normalisation of its weights."""

    name = "timm"

    def build(self) -> nn.Module:
        timm = kdkit.import_extra("timm", "vision")
        self._name = self.options.model.removeprefix("timm/")
        if ":" not in self._name and not timm.is_model(self._name):
            raise kdkit.KdkitError(f"timm has no model '{self._name}'; {kdkit.nearest(self._name, timm.list_models())}")
        self._arguments: dict[str, Any] = dict(self.options.args)
        if (config := timm.get_pretrained_cfg(self._name)) is None:
            with torch.device("meta"):
                config = timm.models.PretrainedCfg(**timm.create_model(self._name).pretrained_cfg)
        self.expect(config.input_size[1:], config.mean, config.std)
        if config.fixed_input_size and "size" in self.rendering:
            self._arguments.setdefault("img_size", self.rendering["size"])
        module = timm.create_model(self._name, **{"num_classes": self.data.outputs} | self._arguments)
        return module.to(memory_format=torch.channels_last)

    def download(self) -> dict[str, Tensor]:
        timm = kdkit.import_extra("timm", "vision")
        module = timm.create_model(self._name, pretrained=True, **self._arguments)
        subset = timm.data.infer_imagenet_subset(module)
        names = timm.data.ImageNetInfo(subset).label_names() if subset else module.pretrained_cfg.get("label_names")
        self.classes = names if module.num_classes else []
        return dict(module.state_dict())
