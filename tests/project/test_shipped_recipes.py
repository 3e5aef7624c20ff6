import pytest

import kdkit
from support.clips import pack
from support.runs import shared


@pytest.mark.parametrize("name", ["magkd_autsl", "aver_autsl"])
def test_the_autsl_recipes_take_a_batch_through_everything_at_full_width(name):
    report = kdkit.check(name, [f"data.path={pack()}", "data.frames=8", "teachers.sl=null", "teachers.td=null"])
    assert report["teachers"]["ctr"]["parameters"] > 1.4e6
    assert (report["views"], report["deploy"]) == (15, ["onnxruntime", "tensorrt"])


def test_the_wlasl100_recipe_fits_the_real_data():
    report = kdkit.check("magkd_wlasl100", [f"data.path={shared('data/wlasl100/clips.npz')}"])
    assert (report["data"]["train"], report["data"]["classes"], len(report["teachers"])) == (577, 100, 3)
