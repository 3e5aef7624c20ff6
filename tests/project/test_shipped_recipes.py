import pytest
import timm
import torch

import kdkit
from kdkit.pipeline.plan import Plan
from kdkit.recipe.validation import load_recipe
from kdkit.store.entries import Store
from support.clips import pack
from support.runs import ROOT, shared


@pytest.mark.parametrize("name", ["magkd_autsl", "aver_autsl"])
def test_the_autsl_recipes_take_a_batch_through_everything_at_full_width(name):
    report = kdkit.check(name, [f"data.path={pack()}", "data.frames=8", "teachers.sl=null", "teachers.td=null"])
    assert report["teachers"]["ctr"]["parameters"] > 1.4e6
    assert (report["views"], report["deploy"]) == (15, ["onnxruntime", "tensorrt"])


def test_the_wlasl100_recipe_fits_the_real_data():
    report = kdkit.check("magkd_wlasl100", [f"data.path={shared('data/wlasl100/clips.npz')}"])
    assert (report["data"]["train"], report["data"]["classes"], len(report["teachers"])) == (577, 100, 3)


SMALL_IMAGES = ["data={use: synthetic_shapes, count: 20, size: 64}", "deploy=null"]
SMALL_POSES = ["data={use: synthetic_poses, count: 10, size: [64, 64]}", "deploy=null"]


@pytest.mark.parametrize(
    ("name", "overrides", "parameters"),
    [
        ("mutual_stl10", SMALL_IMAGES, 1.2e6),
        ("mlckd_small", [*SMALL_IMAGES, "teachers.r18.pretrained=false", "teachers.r18.checkpoint=r18.pt"], 0.4e6),
        ("simclr_stl10", [*SMALL_IMAGES, "student.model=resnet18"], 11e6),
        (
            "mlckd_imagenet",
            [*SMALL_IMAGES, "teachers.r50={model: resnet18, checkpoint: r18.pt, input: {size: 64}}"],
            12e6,
        ),
        ("okdhp_lsp", SMALL_POSES, 0.3e6),
        ("fpd_lsp", SMALL_POSES, 0.3e6),
        ("okdhp_coco", [*SMALL_POSES, "student.width=32"], 0.2e6),
    ],
)
def test_the_image_recipes_take_a_step(name, overrides, parameters):
    if "r18.pt" in str(overrides):
        torch.save(timm.create_model("resnet18", num_classes=0).state_dict(), "r18.pt")
    plan = Plan(load_recipe(name, overrides), Store())
    plan.try_one_step()
    assert parameters < plan.profiles[""].size["parameters"] < 1.3 * parameters


def test_three_teachers_take_under_15_lines():
    assert len((ROOT / "recipes" / "stl10.yaml").read_bytes().splitlines()) <= 15
    assert list(load_recipe("stl10", ["data.path=."]).teachers) == ["r50", "r18", "dino"]
