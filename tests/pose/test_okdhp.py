"""The hourglass, its branches and their fusion, through to a bundle."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import kdkit
from kdkit.testing import check_strategy
from kdkit_pose.okdhp import Okdhp
from support.bundles import run_py
from support.poses import BRANCH, FIGURES, HOURGLASS, on_poses
from support.runs import TRAIN, entries, history, plan_of, refusal, weights

MPII = kdkit.DataSpec([str(joint) for joint in range(16)])


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize(("stacks", "parameters"), [(2, 6_730_912), (4, 13_018_816), (8, 25_594_624)])
def test_the_hourglass_has_the_published_size(stacks, parameters):
    network = kdkit.build_model({"use": "hourglass", "stacks": stacks}, MPII).bare()
    assert (count(network), count(network.stem)) == (parameters, 513_152)


def heatmap_step(width=8, joints=2, progress=1.0):
    def maps():
        return torch.randn(3, joints, 4, 4, dtype=torch.float64, requires_grad=True)

    student = kdkit.Output(maps(), {"trunk0": torch.randn(3, width, 4, 4, dtype=torch.float64)}, [maps()])
    target = torch.ones(3, joints, 3)
    target[0, 0, 2] = 0
    peers = [kdkit.Output(maps(), auxiliary=[maps()]), kdkit.Output(maps())]
    step = replace(kdkit.Step.of(student, peers, progress=progress), supervised=lambda fused: fused.square().mean())
    return replace(step, batch=kdkit.Batch.of(target, target))


def okdhp(step, **options):
    return kdkit.build_strategy({"use": "okdhp", **options}, step.shapes).double()


def test_the_fau_of_the_official_code_has_its_size():
    assert count(okdhp(heatmap_step(256, 16), fusion="fau_code")) == 5_461_360


@pytest.mark.parametrize(("progress", "ramp"), [(0, math.exp(-5)), (0.3, math.exp(-1.25)), (0.8, 1)])
def test_the_published_loss_takes_every_branchs_last_maps_and_teaches_every_stack(progress, ramp):
    step = heatmap_step(progress=progress)
    outputs, seen = [step.student, *step.teachers.values()], step.batch.target[..., 2, None]
    fused = sum(output.logits for output in outputs) / 3
    q, total = (seen * fused.flatten(2)).softmax(2), 0
    for maps in (maps for output in outputs for maps in (output.logits, *output.auxiliary)):
        total += (q * (q / (seen * maps.flatten(2)).softmax(2)).log()).sum() / (3 * 16)
    expected = fused.square().mean() + 2 * ramp * total
    loss = okdhp(step, fusion="mean", temperature=1, kl_weight=2, detach=False)(step).value
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        torch.autograd.grad(loss, step.student.logits), torch.autograd.grad(expected, step.student.logits)
    )


@pytest.mark.parametrize("fusion", ["fau", "fau_code", "gate"])
@pytest.mark.parametrize("detach", [False, True])
def test_the_divergence_reaches_the_fusion_unless_it_is_detached(fusion, detach):
    step = heatmap_step()
    strategy = okdhp(step, fusion=fusion, detach=detach, divergence="mse")
    gradients = torch.autograd.grad(
        strategy(step).statistics["divergence"], list(strategy.parameters()), allow_unused=True
    )
    assert all(gradient is None for gradient in gradients) == detach


def test_it_keeps_the_contract():
    check_strategy(Okdhp, heatmap_step())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    teachers = {"even": BRANCH, "deep": BRANCH | {"stacks": 2}}
    deploy = [
        {"use": name, "check_samples": 0, "min_agreement": 0.95}
        for name in ("onnxruntime", "openvino", "ncnn", "tensorrt")
    ]
    recipe = on_poses(data=FIGURES | {"count": 150}, teachers=teachers, logits="okdhp", deploy=deploy)
    train = TRAIN | {"epochs": 14, "lr": 0.02, "validate_every": 7}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("okdhp"))
        return kdkit.run(recipe | {"train": train}, ["task.flip_test=true"], folder / "run")


def test_the_student_learns_and_is_exactly_the_plain_hourglass(trained):
    plain = plan_of(on_poses()).student().bare()
    plain.load_state_dict(weights(trained), strict=True)
    assert trained["student"]["parameters"] == count(plain)
    assert min(trained["student"]["test"]["pck"], trained["student"]["test"]["flipped_pck"]) > 0.5


def test_every_deployer_gives_pytorchs_pck(trained):
    for bundle in trained["deploy"]:
        assert bundle["val"]["pck"] == pytest.approx(
            trained["student"]["val"]["pck"], abs=0.002 if bundle["ran"] else 0.02
        )


def test_a_deeper_branch_is_scored_and_exported_with_the_trunk_and_nothing_else(trained):
    scored = kdkit.evaluate(trained["run"], models=["teachers/deep"])["scores"]["teachers/deep"]
    assert scored["test"] == trained["teachers"]["deep"]["test"]
    inputs = plan_of(on_poses()).data.plain(np.arange(2)).inputs
    assert not torch.allclose(kdkit.load(trained["run"], "teachers/deep")(inputs), kdkit.load(trained["run"])(inputs))
    bundle = kdkit.deploy(trained["run"], "onnxruntime", model="teachers/deep")
    assert bundle["val"]["pck"] == pytest.approx(scored["val"]["pck"], abs=0.002)
    nodes = onnx.load(Path(trained["run"], bundle["path"], "model.onnx")).graph.node
    assert sum(node.op_type == "Resize" for node in nodes) == 3  # one in each hourglass


def test_a_bundle_takes_an_image_with_boxes_and_draws_them(trained, cli):
    source, bundle = plan_of(on_poses()).data.source, Path(trained["run"], "deploy/onnxruntime")
    one, other = source.raw(0), source.raw(1)
    Image.fromarray(np.concatenate([one["image"], other["image"]], 1)).save("two.png")
    boxes = json.dumps([one["box"].tolist(), (other["box"] + [80, 0, 0, 0]).tolist()])
    (result,) = json.loads(run_py(bundle, "predict", "two.png", "--with", f"boxes={boxes}", "--json").stdout)
    points = np.array([person["keypoints"] for person in result["prediction"]])[..., :2]
    assert np.median(abs(points - source.samples.targets[:2, :, :2] - [[[0, 0]], [[80, 0]]])) < 3

    before = Path("two.png").read_bytes()
    assert cli("predict", bundle, "two.png", "--with", f"boxes={boxes}", "--draw", ".").out.count("left_hand") == 2
    assert (
        Path("two.png").read_bytes() == before and (np.asarray(Image.open("two-2.png")) == (255, 120, 0)).all(2).any()
    )
    assert "of positive size" in cli("predict", bundle, "two.png", "--with", "box=[0,0,0,5]").err


def test_a_frozen_pose_teacher_teaches_through_stored_heatmaps():
    teachers = {"big": HOURGLASS | {"width": 24, "train": TRAIN}}
    # Batches as large as those that fill the store. torch picks its convolution kernels by the batch size, and within
    # six steps AdamW turns their difference in the last bit into 1% of this loss.
    recipe = on_poses(data=FIGURES | {"count": 93}, teachers=teachers, logits="aver")
    result, live = (kdkit.run(recipe, ["train.batch_size=32", f"train.views={views}"]) for views in (2, "live"))
    assert (len(entries("outputs")), result["data"]["train"]) == (2, 64)
    assert history(result)[-1]["loss.logits.aver"] == pytest.approx(history(live)[-1]["loss.logits.aver"], rel=1e-3)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"student": HOURGLASS | {"depth": 4}}, "multiples of 64, not [32, 32]"),
        ({"teachers": {"b": BRANCH | {"shared": 2}}, "logits": "okdhp"}, "leave the student one of its 2 stacks"),
        ({"teachers": {"b": BRANCH}}, "needs a `logits` or `features` strategy"),
        ({"student": "resnet"}, "heatmaps have the shape [5, 8, 8]"),
        ({"teachers": {"b": BRANCH}, "logits": "mag"}, "does not suit the task 'heatmaps'"),
    ],
)
def test_what_cannot_work_is_refused(changes, cause):
    assert cause in refusal(on_poses(**changes))
