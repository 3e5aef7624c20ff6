"""torchvision's classifiers."""

from typing import Any

import torch
from torch import Tensor, nn

import kdkit
from kdkit_vision.edge.resample import sides_of
from kdkit_vision.models.base import LibraryModel

# They train with further outputs unless told otherwise, and their published weights need a changed input.
_WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")


class Torchvision(LibraryModel):
    """A torchvision classifier, such as `resnet18`, or `resnet50.IMAGENET1K_V1` to choose its weights."""

    name = "torchvision"

    def build(self) -> nn.Module:
        models = kdkit.import_extra("torchvision.models", "vision")
        self._name, _, version = self.options.model.partition(".")
        if self._name not in (known := models.list_models(models)):
            raise kdkit.KdkitError(f"torchvision has no classifier '{self._name}'; {kdkit.nearest(self._name, known)}")
        self._weights = models.get_model_weights(self._name)[version.upper() or "DEFAULT"]
        preset = self._weights.transforms()
        self.expect(preset.crop_size[:1] * 2, preset.mean, preset.std)
        arguments: dict[str, Any] = {"num_classes": self.data.outputs}
        if self._name.startswith("vit_") and "size" in self.rendering:
            if len(set(sides := sides_of(self.rendering["size"]))) > 1:
                raise kdkit.KdkitError(f"{self._name} takes square inputs; give it `input: {{size: {max(sides)}}}`")
            arguments["image_size"] = sides[0]
        if self._name in _WITH_AUXILIARY_HEADS:
            arguments |= {"aux_logits": False, "transform_input": self.data.published, "init_weights": False}
        return models.get_model(self._name, **arguments | self.options.args).to(memory_format=torch.channels_last)

    def download(self) -> dict[str, Tensor]:
        weights = self._weights.get_state_dict(progress=False, check_hash=True, weights_only=True)
        self.classes = list(self._weights.meta["categories"])
        if self._name.startswith("vit_"):
            resize = kdkit.import_extra("torchvision.models.vision_transformer", "vision").interpolate_embeddings
            weights = resize(self.module.image_size, self.module.patch_size, weights)
        return self.adapt_checkpoint(weights)

    def adapt_checkpoint(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Some published files keep the names of older releases, or auxiliary heads."""
        older = {".norm.1.": ".norm1.", ".norm.2.": ".norm2.", ".conv.1.": ".conv1.", ".conv.2.": ".conv2."}
        older = (
            older if self._name.startswith("densenet") else {".mlp.linear_1.": ".mlp.0.", ".mlp.linear_2.": ".mlp.3."}
        )
        for old, new in older.items():
            weights = {key.replace(old, new): tensor for key, tensor in weights.items()}
        return {key: tensor for key, tensor in weights.items() if not key.lower().startswith("aux")}
