"""Image models from the transformers library."""

import inspect
from typing import Any

from torch import Tensor, nn

import kdkit
from kdkit_vision.models.base import LibraryModel
from kdkit_vision.models.processors import measured_preprocessing


class HuggingFace(LibraryModel):
    """A transformers image model, from the Hugging Face Hub or a folder. Code from the Hub is never run."""

    name = "huggingface"

    def build(self) -> nn.Module:
        library, name = _quiet_library(), self.options.model
        self.expect(**measured_preprocessing(library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)))
        config = library.AutoConfig.from_pretrained(name, trust_remote_code=False, **self.options.args)
        config.num_labels = self.data.outputs
        module = library.AutoModelForImageClassification.from_config(config, trust_remote_code=False).float()
        resizes = "interpolate_pos_encoding" in inspect.signature(module.forward).parameters
        self._keywords = {"interpolate_pos_encoding": True} if resizes else {}
        return module

    def predict(self, inputs: Any) -> Tensor:
        return self.module(**inputs if isinstance(inputs, dict) else {"pixel_values": inputs}, **self._keywords).logits

    def download(self) -> dict[str, Tensor]:
        module, loading = _quiet_library().AutoModelForImageClassification.from_pretrained(
            self.options.model, trust_remote_code=False, output_loading_info=True, **self.options.args
        )
        missing, labels = set(loading["missing_keys"]), module.config.id2label
        if lacking := sorted(key for key in missing if key.startswith(f"{module.base_model_prefix}.")):
            raise kdkit.KdkitError(f"the weights of {self.options.model} lack {kdkit.first_few(lacking)}")
        names = [labels[number] for number in range(len(labels))]
        self.classes = [] if missing else None if names[0] == "LABEL_0" else names
        return {key: tensor for key, tensor in module.float().state_dict().items() if key not in missing}


def _quiet_library() -> Any:
    library = kdkit.import_extra("transformers", "huggingface")
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    return library
