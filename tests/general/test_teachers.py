"""Teachers that are files: earlier runs, ONNX models and saved scores; and teachers of other vocabularies."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import kdkit
from kdkit.pipeline.components import checked_choice
from kdkit.pipeline.networks import build_network
from support import own_code
from support.runs import (
    SHAPES,
    TINY_RESNET,
    TRAIN,
    entries,
    history,
    on_points,
    on_shapes,
    oracle,
    plan_of,
    refusal,
    shared,
    weights,
)

IDS = [f"train/{number}" for number in range(96)]
SCORES = own_code.oracle()(own_code.points().tensors[0]).detach().numpy()


def taught_by(teacher, **changes):
    return on_points(teachers={"a": teacher}, logits="aver") | changes


def losses(recipe):
    return [record["loss"] for record in history(kdkit.run(recipe))]


def test_an_earlier_run_teaches_at_its_own_size_and_scores_what_it_did():
    earlier = kdkit.run(on_shapes(student=TINY_RESNET | {"input": {"size": 24}}))
    recipe = on_shapes(
        teachers={"a": {"use": "run", "path": earlier["run"], "expect": 0}}, logits="aver", features="sp"
    )
    assert plan_of(recipe).profiles["a"].data.source.rendering.size == 24
    assert kdkit.run(recipe)["teachers"]["a"]["test"] == earlier["student"]["test"]


@pytest.mark.parametrize("rows", [1, 5, None])
def test_an_onnx_file_teaches_as_its_module_does_whatever_its_batch_size_or_final_softmax(rows):
    model = torch.nn.Sequential(own_code.oracle(), torch.nn.Softmax(1))
    shapes = None if rows else ({0: "batch"},)
    torch.onnx.export(model.eval(), (torch.zeros(rows or 2, 6),), "a.onnx", dynamic_shapes=shapes)
    expected = losses(taught_by(oracle(), features="static_average"))
    assert losses(taught_by({"use": "onnx", "path": "a.onnx"}, features="static_average")) == pytest.approx(
        expected, rel=1e-3
    )


def test_a_file_that_is_no_onnx_model_is_refused():
    Path("a.onnx").write_bytes(b"not a model")
    assert "a.onnx cannot be run as an ONNX model" in refusal(taught_by({"use": "onnx", "path": "a.onnx"}))


def test_saved_scores_teach_as_their_model_does_in_any_order_and_form():
    expected = losses(taught_by(oracle()))
    np.savez("a.npz", ids=IDS[::-1], scores=SCORES[::-1, ::-1], classes=["blue", "green", "red"])
    odds = torch.from_numpy(SCORES).softmax(1).tolist()
    lines = [
        ";".join([f"data/{name}.mp4", *(f"{p:.9f}".replace(".", ",") for p in row)])
        for name, row in zip(IDS, odds, strict=True)
    ]
    Path("a.csv").write_text(
        "\n".join(["Scores of the RGB model", "", "ID;Red;Green;Blue", *lines]), encoding="utf-8-sig"
    )
    for file in ("a.npz", "a.csv"):
        assert losses(taught_by({"use": "scores", "path": file})) == pytest.approx(expected, rel=1e-3)


def test_scores_join_feature_strategies_without_features_and_are_blended_with_their_images():
    ids = [f"shape{row}" for row in range(60)]
    np.savez("a.npz", ids=ids, scores=np.eye(4)[np.arange(60) % 4])
    teachers = {"a": {"use": "scores", "path": "a.npz"}, "b": TINY_RESNET | {"train": TRAIN}}
    plan = plan_of(
        on_shapes(
            data=SHAPES | {"augment": {"mixup": 1.0}}, teachers=teachers, logits="aver", features="static_average"
        )
    )
    lesson = plan.trial_feed().lesson(np.arange(8), 0)
    blended = lesson.batch.over_labels(lambda label: torch.eye(4)[label])
    torch.testing.assert_close(lesson.frozen["a"].logits.softmax(1), blended)
    plan.try_one_step()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"ids": IDS[1:], "scores": SCORES[1:]}, "no answer for 1 of the training samples: train/0."),
        ({"ids": IDS, "scores": SCORES[1:]}, "96 ids, but scores of shape [95, 3]"),
        ({"ids": IDS[:1] * 96, "scores": SCORES}, "several rows for train/0"),
        ({"ids": IDS, "scores": SCORES * np.nan}, "not finite"),
        ({"ids": IDS, "scores": [SCORES] * 2, "teachers": ["rgb", "flow"]}, "choose from: flow, rgb"),
        ({"ids": IDS, "scores": np.full((96, 3), 0.5)}, "Say what they are with `values`"),
        ({"scores": SCORES}, "needs `ids`"),
    ],
)
def test_unusable_scores_are_refused_before_any_training(arrays, cause):
    np.savez("a.npz", **arrays)
    assert cause in refusal(taught_by({"use": "scores", "path": "a.npz"}))
    assert not entries("models")


@pytest.mark.parametrize(("model", "published"), [("gcn_joint", 0.9535), ("rgb", 0.9781)])
def test_real_scores_give_their_published_accuracy(model, published):
    file = shared("data/autsl-teacher-scores/scores.npz")
    names = kdkit.read_names(file.with_name("classes.txt"))
    teacher = build_network(
        checked_choice("teachers", {"use": "scores", "path": file, "model": model}), kdkit.DataSpec(names), 0
    )
    with np.load(file) as saved:
        ids, labels = saved["ids"][::-1].tolist(), torch.from_numpy(saved["labels"][::-1].copy())
    logits = teacher(kdkit.Batch(None, ids, labels, labels >= 0)).logits
    assert (logits.argmax(1) == labels).float().mean().item() == pytest.approx(published, abs=4e-4)


OTHER_VOCABULARY = oracle(args={"order": [3, 4, 5, 0, 1]})


def test_another_vocabulary_gives_features_only_and_is_refused_where_nothing_reads_them(capfd):
    teachers = {"a": oracle(), "b": OTHER_VOCABULARY}
    result = kdkit.run(on_points(teachers=teachers, logits="aver", features="rkd"))
    assert "Teacher b gives features only" in capfd.readouterr().err
    assert {"features.rkd.distance/b", "logits.aver.share/a"} <= history(result)[0].keys()
    assert "logits.aver.share/b" not in history(result)[0]
    assert "teacher 'b' cannot teach these classes" in refusal(on_points(teachers=teachers, logits="aver"))


@pytest.mark.parametrize("freeze", ["backbone", None])
def test_a_train_block_gives_it_a_new_head_by_probing_or_fine_tuning(freeze):
    teacher = OTHER_VOCABULARY | {"train": TRAIN | {"lr": 0.1, "epochs": 8, "freeze": freeze}}
    result = kdkit.run(taught_by(teacher))
    saved = weights(result, "teachers/a")
    assert result["teachers"]["a"]["val"]["top1"] > 0.9
    assert (saved["1.weight"].shape, torch.equal(saved["0.weight"], torch.eye(6))) == ((3, 6), bool(freeze))
    assert kdkit.load(result["run"], "teachers/a", trust=True)(torch.eye(6)[:3]).argmax(1).tolist() == [0, 1, 2]


def test_a_probe_runs_the_backbone_once_a_view_however_many_epochs_it_has():
    teacher, seen = own_code.oracle(order=[3, 4]), []
    teacher[0].register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    block = {"factory": teacher, "train": {"freeze": "backbone", "epochs": 30, "lr": 0.05}}
    kdkit.distill(own_code.mlp(), {"a": block}, own_code.points(), epochs=2)
    assert sum(seen) < 3 * 96


def test_a_class_list_may_be_a_file():
    Path("names.txt").write_text("blue\r\nred\r\ngreen\r\n\r\n", encoding="utf-8")
    result = kdkit.run(taught_by(oracle(args={"order": [2, 0, 1]}, classes="names.txt")))
    assert result["teachers"]["a"]["val"]["top1"] == 1
    assert json.loads(Path(result["run"], "result.json").read_bytes())["teachers"]["a"]["use"] == "module"
