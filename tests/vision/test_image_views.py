import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from kdkit_vision.edge import Preparer
from kdkit_vision.edge.pixels import shrunk
from kdkit_vision.views import render
from support.runs import SHAPES, on_shapes, plan_of

STILL = dict.fromkeys(["crop", "stretch", "flip", "jitter"], 0)
ROWS = np.arange(40)
PLAIN = {"size": 8, "centre_crop": 1.0, "crop_up_to": None, "interpolation": "linear", "bgr": False}


def data_with(**augment):
    return plan_of(on_shapes(data=SHAPES | {"mean": [0] * 3, "std": [1] * 3, "augment": STILL | augment})).data


@given(st.integers(8, 70), st.integers(8, 70), st.integers(8, 48), st.sampled_from([1.0, 0.875]))
def test_training_and_the_device_resize_as_pillow_does(height, width, size, centre):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    side = centre * min(height, width)
    box = [(width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2]
    planes = [
        Image.fromarray(plane.astype(np.float32)).resize((size, size), Image.BILINEAR, box)
        for plane in pixels.transpose(2, 0, 1)
    ]
    settings = PLAIN | {"size": size, "keep": 256, "centre_crop": centre, "mean": [0] * 3, "std": [1 / 255] * 3}
    np.testing.assert_allclose(Preparer(settings).prepare(pixels)[0], planes, atol=0.02)
    np.testing.assert_allclose(render([shrunk(pixels, 256)], settings, None, "cpu")[0], planes, atol=0.02)


def test_images_of_different_shapes_keep_their_places_in_a_batch():
    images = [np.full((3, width, 9), 10 * number, np.uint8) for number, width in enumerate([9, 12, 9, 30, 12])]
    assert render(images, PLAIN, None, "cpu").mean((1, 2, 3)).tolist() == pytest.approx([0, 10, 20, 30, 40])


def test_a_large_image_is_averaged_down_by_a_whole_factor():
    pixels = np.random.default_rng(0).integers(0, 256, (26, 35, 3), np.uint8)
    expected = Image.fromarray(pixels[:24, :33]).reduce(3)
    assert abs(shrunk(pixels, 8).T.astype(int) - expected).max() <= 1


@pytest.mark.parametrize(("augment", "expected"), [({}, lambda x: x), ({"flip": 1}, lambda x: x.flip(3))])
def test_a_view_changes_only_what_is_asked(augment, expected):
    data = data_with(**augment)
    torch.testing.assert_close(data.viewed(ROWS, 0).inputs, expected(data.plain(ROWS).inputs), atol=1e-4, rtol=0)


def test_grey_is_the_luma_and_a_turn_of_hue_keeps_it():
    luma, plain = torch.tensor([0.299, 0.587, 0.114]), data_with().plain(ROWS).inputs
    grey = data_with(grey=1).viewed(ROWS, 0).inputs
    torch.testing.assert_close(grey, (plain.movedim(1, -1) @ luma)[:, None].expand_as(grey), atol=1e-4, rtol=0)
    turned = data_with(jitter=1, brightness=0, contrast=0, saturation=0, hue=0.1).viewed(ROWS, 0).inputs - plain
    assert (turned.movedim(1, -1) @ luma).abs().mean() < 0.002 < 0.02 < turned.abs().mean()


@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_a_blend_holds_its_stated_share_of_a_training_image(kind):
    data = data_with(**{kind: 1})
    batch, ids = data.viewed(ROWS, 0), data.source.samples.ids.tolist()
    partners = np.array([ids.index(name) for name in batch.mix.ids])
    assert set(partners) <= set(data.rows["train"]) and len(set(partners)) > 15
    assert batch.mix.target.tolist() == data.source.samples.targets[partners].tolist()
    own, other = data.plain(ROWS).inputs, data.plain(partners).inputs
    weights = ((batch.inputs - own) * (other - own)).sum(1) / (other - own).square().sum(1)
    torch.testing.assert_close(
        weights.mean((1, 2))[partners != ROWS], batch.mix.share[partners != ROWS], atol=2e-3, rtol=0
    )
    assert (weights[partners != ROWS].std((1, 2)).mean() > 0.2) == (kind == "cutmix")
