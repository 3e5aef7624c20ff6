"""The classic strategies, beyond their golden values."""

import pytest
import torch
from torch.nn import functional as F

import kdkit
from support.runs import TINY_RESNET, TRAIN, history, on_points, on_shapes, oracle, own, plan_of, refusal
from support.steps import step, strategy


def test_fixed_shares_go_by_name_and_must_name_every_teacher():
    given = step(torch.randn(2, 3), torch.randn(2, 2, 3), [0, 1])
    assert strategy("aver", given, shares={"t1": 3, "t0": 1}).weights(given).tolist() == [[0.25, 0.75]] * 2
    with pytest.raises(kdkit.KdkitError, match="each of t0, t1"):
        strategy("aver", given, shares={"t0": 1})


def test_fitnet_is_the_mean_squared_error_after_pooling_and_projecting():
    ours, theirs = torch.randn(2, 3, 4, 4), torch.randn(2, 5, 2, 2)
    given = kdkit.Step.of(kdkit.Output(torch.zeros(2, 2), {"x": ours}), [kdkit.Output(None, {"x": theirs})])
    fitnet = kdkit.build_strategy({"use": "fitnet", "student": "x", "teacher": "x"}, given.shapes)
    weight, bias = fitnet.parameters()
    expected = F.mse_loss(F.conv2d(F.avg_pool2d(ours, 2), weight[..., None, None], bias), theirs)
    torch.testing.assert_close(fitnet(given).value, expected)


def test_stages_are_paired_by_default_and_each_loss_has_its_usual_weight():
    teachers = {"a": {"use": "resnet", "width": 16, "train": TRAIN}}
    plan = plan_of(on_shapes(teachers=teachers, features=["attention", "sp", "fitnet", "rkd"]))
    assert plan.reads == {"": ["pooled", "stage1", "stage2", "stage3"], "a": ["pooled", "stage2", "stage3", "stage4"]}
    assert [choice.slot.weight for choice in plan.recipe.features] == [1000, 3000, 1, 1]


def test_attention_refuses_vectors():
    assert "attention needs positions" in refusal(on_points(teachers={"a": oracle()}, features="attention"))


def test_mutual_learning_is_each_models_mean_divergence_from_the_others():
    models = torch.randn(3, 4, 5, requires_grad=True)
    given = step(models[0], models[1:], [0] * 4)
    pairs = [(i, j) for i in range(3) for j in range(3) if i != j]
    expected = (
        sum(F.kl_div(models[i].log_softmax(1), models[j].detach().softmax(1), reduction="batchmean") for i, j in pairs)
        / 2
    )
    loss = strategy("mutual", given)(given).value
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, models), torch.autograd.grad(expected, models))


def test_any_model_can_be_an_online_peer_with_its_own_input_size():
    peer = TINY_RESNET | {"online": True, "input": {"size": 16}}
    result = kdkit.run(on_shapes(teachers={"peer": peer}, logits="mutual"), ["train.epochs=4"])
    assert history(result)[-1]["loss.task/peer"] < history(result)[0]["loss.task/peer"]
    scored = kdkit.evaluate(result["run"], models=["teachers/peer"])["scores"]["teachers/peer"]
    assert scored["test"] == result["teachers"]["peer"]["test"]
    assert "needs `checkpoint:` or `train:`" in refusal(on_points(teachers={"a": own("mlp")}, logits="mutual"))
