"""Image data, and image models by name."""

import kdkit


@kdkit.hookimpl
def kdkit_data_sources() -> list[type[kdkit.DataSource]]:
    from kdkit_vision.images import Images
    from kdkit_vision.named_datasets import TorchvisionDataset
    from kdkit_vision.synthetic import SyntheticShapes

    return [Images, SyntheticShapes, TorchvisionDataset]


@kdkit.hookimpl
def kdkit_teachers() -> list[type[kdkit.Teacher]]:
    from kdkit_vision.models.huggingface import HuggingFace
    from kdkit_vision.models.resnet import SmallResNet
    from kdkit_vision.models.timm import Timm
    from kdkit_vision.models.torchvision import Torchvision

    return [HuggingFace, SmallResNet, Timm, Torchvision]


@kdkit.hookimpl
def kdkit_students() -> list[type[kdkit.Student]]:
    from kdkit_vision.models.huggingface import HuggingFace
    from kdkit_vision.models.resnet import SmallResNet
    from kdkit_vision.models.timm import Timm
    from kdkit_vision.models.torchvision import Torchvision

    return [HuggingFace.as_student(), SmallResNet, Timm.as_student(), Torchvision.as_student()]
