import numpy as np
import pytest
import torch

import kdkit
from kdkit_skeleton.edge import Preparer
from kdkit_skeleton.layouts import SIGN27
from support.clips import NO_CHANGE, inputs, open_source, pack, random_clip

ROWS = list(range(24))


def only(**changes):
    return open_source(pack(), frames=8, augment=NO_CHANGE | changes)


def test_the_identity_view_is_what_the_device_prepares():
    source = only()
    on_device = np.stack([Preparer(source.edge().settings).prepare(source.raw(row))[0] for row in ROWS])
    np.testing.assert_allclose(inputs(source, ROWS, view=3).numpy(), on_device, atol=1e-6)


def test_a_view_depends_on_seed_sample_and_number_alone():
    source = open_source(pack(), frames=8)
    whole = inputs(source, ROWS, view=2)
    torch.manual_seed(123)
    for rows in ([17], [5, 20, 0], ROWS[::-1]):
        torch.testing.assert_close(inputs(source, rows, view=2), whole[rows], atol=1e-6, rtol=0)
    for other in (inputs(source, ROWS, view=3), inputs(source, ROWS, view=2, seed=1)):
        assert (other - whole).flatten(1).abs().amax(1).min() > 0.01


@pytest.mark.parametrize("change", list(NO_CHANGE))
def test_each_change_does_something_and_missing_points_stay_zero(change):
    source = only(**{change: 0.5})
    view = inputs(source, ROWS, view=0)
    assert not torch.allclose(view, inputs(source, ROWS), atol=1e-3)
    assert set(view[:, 2].unique().tolist()) == {0, 1}
    assert (view[:, :2] * (1 - view[:, 2:])).eq(0).all()


def test_a_mirrored_view_is_the_clip_as_a_mirror_shows_it():
    mirrored = [0, 2, 1, 4, 3, 6, 5, *range(17, 27), *range(7, 17)]
    source = only(mirror=1)
    in_a_mirror = source.raw(0)["keypoints"][:, mirrored] * [-1, 1] + [640, 0]
    expected = Preparer(source.edge().settings).prepare(in_a_mirror)[0]
    np.testing.assert_allclose(inputs(source, [0], view=0)[0].numpy(), expected, atol=1e-5)


def test_turning_in_three_dimensions_keeps_lengths():
    path = pack(clips=[random_clip(seed, channels=3) for seed in range(8)], channels=["x", "y", "z"])
    source = open_source(path, dimensions=3, augment=NO_CHANGE | {"rotate": 60})
    plain, turned = inputs(source, range(8))[:, :3], inputs(source, range(8), view=0)[:, :3]
    torch.testing.assert_close(turned.norm(dim=1), plain.norm(dim=1))
    assert not torch.allclose(turned[:, 2], plain[:, 2], atol=0.01)


def test_time_never_runs_backwards_and_the_crop_is_bounded():
    clip = np.repeat(random_clip(0, frames=1), 101, axis=0)
    clip[:, 0, 0] = np.arange(101) + 1  # the nose is a clock
    source = open_source(pack(clips=[clip] * 24), augment=NO_CHANGE | {"crop": 0.3, "warp": 0.9})
    clock, whole = (inputs(source, ROWS, view)[:, 0, :, 0, 0] for view in (0, None))
    kept = (clock[:, -1] - clock[:, 0]) / (whole[0, -1] - whole[0, 0])
    assert (clock.diff() > 0).all()
    assert 0.7 <= kept.min() < 0.8 < 0.9 < kept.max() <= 1


def test_a_layout_without_mirror_pairs_is_not_mirrored():
    layout = {"joints": SIGN27.joints, "edges": SIGN27.edges}
    source = open_source(pack(), layout=layout, augment=NO_CHANGE | {"mirror": 1})
    torch.testing.assert_close(inputs(source, ROWS, view=0), inputs(source, ROWS))


def test_draws_are_uniform_normal_and_independent():
    draws = kdkit.Draws(0, np.arange(200), 0)
    uniform, normal = draws.uniform("a", 500), draws.normal("a", 500)
    assert torch.histc(uniform, 10, 0, 1).sub(10_000).abs().max() < 400
    assert (normal.mean().item(), normal.std().item()) == pytest.approx((0, 1), abs=0.01)
    neighbours = [uniform.roll(1, 0), uniform.roll(1, 1), draws.uniform("b", 500)]
    neighbours += [kdkit.Draws(seed, np.arange(200), view).uniform("a", 500) for seed, view in ((1, 0), (0, 1))]
    correlations = torch.corrcoef(torch.stack([uniform, *neighbours]).flatten(1))[0, 1:]
    assert correlations.abs().max() < 0.015


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_makes_the_same_views():
    source, rows = open_source(pack()), np.array(ROWS)
    on_gpu = source.inputs(rows, kdkit.Draws(0, rows, 1, "cuda"), torch.device("cuda"))
    torch.testing.assert_close(on_gpu.cpu(), inputs(source, ROWS, view=1), atol=1e-5, rtol=0)


def test_a_models_own_noise_is_on_its_views_alone_and_varies_between_them():
    quiet, noisy = (open_source(pack(), augment=NO_CHANGE) for _ in range(2))
    noisy.rendering = noisy.Rendering(noise=0.2)
    assert torch.equal(inputs(noisy, range(24)), inputs(quiet, range(24)))
    deviations = (inputs(noisy, range(24), view=0) - inputs(quiet, range(24), view=0))[:, :2].flatten(1).std(1)
    assert deviations.min() < 0.04 and 0.15 < deviations.max() < 0.21
