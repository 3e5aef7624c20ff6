"""Models by name. Weights are made here, so nothing is downloaded."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from safetensors.torch import save_file

import kdkit
from kdkit.testing import check_student, check_teacher
from kdkit_vision.edge import Preparer
from kdkit_vision.models.huggingface import HuggingFace
from kdkit_vision.models.processors import measured_preprocessing
from kdkit_vision.models.timm import Timm
from kdkit_vision.models.torchvision import Torchvision
from support.runs import SHAPES, TRAIN, on_shapes, plan_of, refusal, weights

NAMES = ["disc", "ring", "cross", "stripes"]
TINY_VIT = {"image_size": 32, "patch_size": 8, "hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}


def saved_vit(kind, **config):
    model = kind(transformers.ViTConfig(**TINY_VIT, intermediate_size=16, **config)).eval()
    model.save_pretrained("vit")
    processor = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": {"height": 32, "width": 32}}
    Path("vit/preprocessor_config.json").write_text(json.dumps(processor), encoding="utf-8")
    return model


def logits_and_pixels(teacher, **changes):
    plan = plan_of(on_shapes(teachers={"a": teacher}, logits="aver", **changes))
    live = plan.live_teacher("a", None)
    pixels = torch.from_numpy(np.stack([plan.data.source.raw(row) for row in range(3)])).permute(0, 3, 1, 2) / 255
    return live(live.data.plain(np.arange(3))).logits, pixels


def test_a_huggingface_teacher_has_its_own_normalisation_and_labels():
    model = saved_vit(transformers.ViTForImageClassification, id2label=dict(enumerate(["other", *NAMES[::-1]])))
    logits, pixels = logits_and_pixels({"use": "huggingface", "model": "vit"})
    torch.testing.assert_close(logits, model(2 * pixels - 1).logits[:, [4, 3, 2, 1]], atol=1e-5, rtol=1e-4)


def test_one_without_a_head_gives_features_until_it_is_trained_one_at_any_size():
    saved_vit(transformers.ViTModel)
    teacher = {"use": "huggingface", "model": "vit", "input": {"size": 16}}
    assert "it has no trained head" in refusal(on_shapes(teachers={"a": teacher}, logits="aver"))
    probed = teacher | {"train": TRAIN | {"freeze": "backbone"}, "expect": 0}
    recipe = on_shapes(teachers={"a": probed}, logits="aver", features="attention")
    shape = plan_of(recipe).profiles["a"].shape
    assert [shape.of(stage) for stage in shape.stages] == [(16, 2, 2)] * 4
    assert weights(kdkit.run(recipe), "teachers/a")["classifier.weight"].shape == (4, 16)


def test_a_huggingface_student_deploys_and_loads_into_the_plain_model():
    model = saved_vit(transformers.ViTForImageClassification, num_labels=4)
    result = kdkit.run(
        on_shapes(student={"use": "huggingface", "model": "vit"}, deploy={"use": "onnxruntime", "check_samples": 0})
    )
    model.load_state_dict(weights(result), strict=True)
    assert result["deploy"][0]["agreement"] == 1


@pytest.mark.parametrize(
    ("use", "name", "make", "size", "stages"),
    [
        (
            "timm",
            "test_resnet",
            lambda: timm.create_model("test_resnet", num_classes=4),
            160,
            ["layer1", "layer2", "layer3", "layer4"],
        ),
        (
            "torchvision",
            "shufflenet_v2_x0_5",
            lambda: torchvision.models.shufflenet_v2_x0_5(num_classes=4),
            224,
            ["maxpool", "stage2", "stage3", "conv5"],
        ),
    ],
)
def test_a_named_teacher_takes_a_checkpoint_at_its_own_size_unless_that_is_lowered(use, name, make, size, stages):
    save_file((model := make().eval()).state_dict(), "a.safetensors")
    teacher = {"use": use, "model": name, "checkpoint": "a.safetensors"}
    profile = plan_of(on_shapes(teachers={"a": teacher}, student={"use": use, "model": name})).profiles
    assert (profile["a"].data.source.rendering.size, profile[""].data.source.rendering.size) == (size, 32)
    assert profile["a"].shape.stages[-4:] == stages
    rendering = profile["a"].data.source.rendering
    logits, pixels = logits_and_pixels(teacher | {"input": {"size": 32}}, train=TRAIN | {"precision": "fp32"})
    expected = model(torchvision.transforms.functional.normalize(pixels, rendering.mean, rendering.std))
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)


def test_published_imagenet_weights_give_features_or_their_classes_by_name(monkeypatch):
    published = torchvision.models.shufflenet_v2_x0_5().state_dict()
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: published)
    teacher = {"use": "torchvision", "model": "shufflenet_v2_x0_5", "input": {"size": 32}}
    assert "its 1000 classes (tench, goldfish" in refusal(on_shapes(teachers={"a": teacher}, logits="aver"))
    np.savez(
        "fish.npz", x=np.random.default_rng(0).integers(0, 255, (20, 8, 8, 3), np.uint8), y=["tench", "stingray"] * 10
    )
    assert plan_of(on_shapes(data={"use": "images", "path": "fish.npz"}, teachers={"a": teacher})).profiles[
        "a"
    ].columns == [6, 0]


def test_a_channels_last_model_is_read_with_its_channels_first():
    student = {"use": "timm", "model": "swin_tiny_patch4_window7_224", "input": {"size": 64}}
    shape = (
        plan_of(on_shapes(student=student | {"args": {"embed_dim": 12, "depths": [1] * 4, "window_size": 2}}))
        .profiles[""]
        .shape
    )
    assert [shape.of(stage) for stage in shape.stages] == [(12, 16, 16), (24, 8, 8), (48, 4, 4), (96, 2, 2)]


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ({"use": "timm", "model": "resnett18"}, "did you mean 'resnet18'"),
        ({"use": "torchvision", "model": "resnet_18"}, "did you mean 'resnet18'"),
        ({"use": "timm", "model": "resnet18", "args": {"depht": 3}}, "timm cannot load 'resnet18': TypeError"),
        ({"use": "resnet", "input": {"sise": 8}}, "student: input.sise: unknown key; did you mean 'size'?"),
    ],
)
def test_a_wrong_name_or_argument_is_explained(block, cause):
    assert cause in refusal(on_shapes(student=block))


def test_they_keep_the_contracts():
    saved_vit(transformers.ViTForImageClassification)
    for component, name in ((Timm, "test_efficientnet"), (Torchvision, "squeezenet1_1"), (HuggingFace, "vit")):
        check_student(component.as_student(), SHAPES, model=name)
        check_teacher(component, SHAPES, model=name, pretrained=False, input={"size": 32})


@pytest.mark.parametrize("family", ["MobileViT", "EfficientNet", "ConvNext", "ViT"])
def test_a_hub_models_pixels_are_those_of_its_own_processor(family):
    processor = getattr(transformers, f"{family}ImageProcessor")(**({"size": 288} if family == "MobileViT" else {}))
    blocks = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
    image = Image.fromarray(blocks).resize((600, 400), Image.BICUBIC)
    found = measured_preprocessing(processor)
    settings = {"size": found.pop("sides"), "keep": 2048} | found | {"centre_crop": found["centre_crop"] or 1}
    expected = processor(images=image, return_tensors="pt")["pixel_values"][0].numpy()
    assert np.abs(Preparer(settings).prepare(np.asarray(image))[0] - expected).mean() < 0.02 * expected.std()
