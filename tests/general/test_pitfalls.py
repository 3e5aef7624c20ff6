"""What users of other distillation tools ran into: one test for each known pitfall."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file, save_file

import kdkit
from kdkit.pipeline import jobs
from kdkit.testing import check_strategy
from support import own_code
from support.runs import (
    ROOT,
    SHAPES,
    TOYS,
    TRAIN,
    entries,
    history,
    on_one_device_and_on_two,
    on_points,
    on_shapes,
    oracle,
    own,
    plan_of,
    refusal,
    same_weights,
    toy,
    untrained,
    weights,
)
from support.steps import all_strategies, step, strategy


def taught(**changes):
    return on_points(teachers={"a": oracle()}, logits="aver") | changes


def test_the_student_file_loads_strictly_into_the_plain_model():
    result = kdkit.run(taught(features="fitnet"))
    plain = own_code.mlp().eval()
    plain.load_state_dict(weights(result), strict=True)
    inputs = own_code.points().tensors[0]
    assert torch.equal(plain(inputs), kdkit.load(result["run"], trust=True)(inputs))


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "module._orig_mod.", "classifier.net.", ""])
def test_weights_load_under_any_wrapper_and_a_missing_key_is_an_error(prefix):
    state = {prefix + key: value for key, value in own_code.oracle().state_dict().items()}
    extras = {"criterion.weight": torch.ones(3)} if "net" in prefix else {}
    torch.save({"state_dict": state | extras}, "teacher.ckpt")
    recipe = taught(teachers={"a": own("oracle", order=[1, 2, 0]) | {"checkpoint": "teacher.ckpt"}})
    assert kdkit.run(recipe)["teachers"]["a"]["val"]["top1"] == 1
    del state[prefix + "0.bias"]
    torch.save(state, "teacher.ckpt")
    assert "missing: 0.bias" in refusal(recipe)


def test_a_students_initial_weights_are_really_where_it_starts():
    save_file(own_code.oracle().state_dict(), "start.safetensors")
    student = own("oracle", order=[1, 2, 0]) | {"checkpoint": "start.safetensors"}
    run = kdkit.run(on_points(student=student))["run"]
    assert kdkit.evaluate(run, models=["initial"], trust=True)["scores"]["initial"]["val"]["top1"] == 1
    assert "missing: " in refusal(on_points(student=own("mlp") | {"checkpoint": "start.safetensors"}))
    assert "gone.pt does not exist" in refusal(on_points(student=own("mlp") | {"checkpoint": "gone.pt"}))


def interrupted(recipe, monkeypatch, **keywords):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("STOP_AT", "student:1")
        kdkit.run(recipe, **keywords)


def test_a_checkpoint_holds_no_teacher_and_a_changed_teacher_is_refused_by_name(monkeypatch):
    save_file(own_code.oracle().state_dict(), "big.safetensors")
    recipe = taught(plugins=[TOYS], teachers={"big": own("oracle") | {"checkpoint": "big.safetensors"}})
    interrupted(recipe, monkeypatch, out="run")
    (checkpoint,) = Path(".kdkit").rglob("checkpoint.pt")
    assert {key.split(".")[0] for key in torch.load(checkpoint)["objective"]} == {"student"}
    save_file({key: 2 * value for key, value in load_file("big.safetensors").items()}, "big.safetensors")
    assert "code of: teachers.big." in refusal(recipe, out="run")


def test_a_restart_changes_nothing_that_was_learned(monkeypatch):
    teachers = {"a": oracle(), "b": oracle(args={"order": [0, 1, 2, 3]}, classes=["red", "green", "blue", "pink"])}
    recipe = taught(plugins=[TOYS], teachers=teachers, logits="mag", features="fitnet")
    interrupted(recipe, monkeypatch)
    resumed = kdkit.run(recipe)
    monkeypatch.setenv("KDKIT_STORE", "another")
    straight = kdkit.run(recipe, out="straight")
    assert same_weights(weights(resumed), weights(straight))
    assert history(resumed) == history(straight)


def test_another_run_in_a_used_folder_is_refused_rather_than_half_resumed():
    kdkit.run(on_points(), out="run")
    assert "code of: train." in refusal(on_points(), ["train.epochs=4"], out="run")


def test_a_teacher_with_batch_norm_and_dropout_is_the_same_after_an_epoch():
    plan = plan_of(taught(teachers={"a": untrained(own("mlp"))}))
    trainer = jobs.student_job(plan, {"a": None}, None).make_trainer()
    teacher, batch = trainer.feed.live["a"], plan.data.plain(np.arange(8))
    before, logits = {k: v.clone() for k, v in teacher.network.state_dict().items()}, teacher(batch).logits
    trainer.train_epoch(0)
    assert same_weights(before, teacher.network.state_dict())
    assert torch.equal(logits, teacher(batch).logits)


def test_dkd_on_two_classes_warns_and_a_gap_of_120_stays_finite(capfd):
    kdkit.progress.warn_once.cache_clear()
    student = torch.tensor([[-60.0, 60.0]], requires_grad=True)
    given = step(student, torch.tensor([[[60.0, -60.0]]]), [0])
    loss = strategy("aver", given, divergence="dkd", temperature=1)(given).value
    assert loss.item() == pytest.approx(120)
    assert torch.autograd.grad(loss, student)[0].tolist() == [[-1, 1]]
    assert "two classes" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("component", "options"), all_strategies(), ids=lambda value: getattr(value, "name", str(value))
)
def test_every_loss_is_finite_in_half_precision_and_at_the_extremes(component, options):
    check_strategy(component, **options)


def test_a_loss_that_turns_nan_stops_the_run_and_keeps_the_last_good_weights():
    message = refusal(taught(plugins=[TOYS], logits={"use": "probe", "fault": "nan"}))
    assert "loss.logits.probe" in message
    assert load_file(message.rpartition(": ")[2]).keys() == own_code.mlp().state_dict().keys()


def test_a_teacher_that_turns_nan_is_named():
    broken = own_code.oracle()
    broken.register_forward_hook(lambda _, inputs, logits: logits / (len(logits) not in (10, 11, 12)))
    with pytest.raises(kdkit.KdkitError, match=r"loss\.logits\.aver, against bad"):
        kdkit.distill(
            own_code.mlp(), {"good": own_code.oracle(), "bad": broken}, own_code.points(), views="live", batch_size=12
        )


def test_maps_of_16x8x8_and_64x4x4_train_with_no_sizes_in_the_recipe():
    features = {"use": "fitnet", "student": "late", "teacher": "late"}
    teachers = {"a": untrained(own("Cnn", channels=64, side=4))}
    recipe = on_shapes(student=own("Cnn"), teachers=teachers, features=features, task={"weight": 0})
    assert [plan_of(recipe).profiles[name].shape.of("late") for name in ("", "a")] == [(16, 8, 8), (64, 4, 4)]
    first, *_, last = history(kdkit.run(recipe, ["train.epochs=4"]))
    assert last["loss.features.fitnet"] < 0.8 * first["loss.features.fitnet"]


def test_tokens_pair_with_a_map_without_their_class_token_and_a_sequence_cannot():
    features = {"use": "fitnet", "student": "late", "teacher": "block"}
    plan = plan_of(on_shapes(student=own("Cnn"), teachers={"a": untrained(own("Vit"))}, features=features))
    teacher, batch, seen = plan.live_teacher("a", None), plan.data.plain(np.arange(2)), []
    teacher.network.bare().block.register_forward_hook(lambda *call: seen.append(call[2]))
    assert torch.equal(teacher(batch).features["block"][:, :, 1, 2], seen[0][:, 1 + 4 * 1 + 2])
    plan.try_one_step()

    teachers = {"a": untrained(own("row_reader"))}
    message = refusal(on_shapes(student=own("Cnn"), teachers=teachers, features=features | {"teacher": "conv"}))
    assert "[16, 8, 8]" in message and "[5, 30]" in message
    assert not Path("runs").exists()


def test_a_wrong_layer_gives_the_key_and_near_names_and_a_command_lists_them(cli):
    features = {"use": "attention", "student": "laet", "teacher": "block"}
    recipe = on_shapes(student=own("Cnn"), teachers={"a": untrained(own("Vit"))}, features=features)
    assert "features.attention: the student has no feature or layer 'laet'; did you mean 'late'" in refusal(recipe)
    Path("r.yaml").write_text(json.dumps(recipe), encoding="utf-8")
    rows = {row["name"]: row for row in json.loads(cli("layers", "r.yaml", "--json").out)["teachers/a"]}
    assert (rows["block"]["kind"], rows["block"]["shape"], rows["block"]["read_as"]) == ("tokens", [17, 12], [12, 4, 4])
    assert "[16, 8, 8]" in cli("layers", "r.yaml", "--model", "student").out


def inputs_seen(recipe):
    """What the student and each teacher are given in one step."""
    feed, seen = plan_of(recipe).trial_feed(), {}
    for name, teacher in feed.live.items():
        teacher.network.bare().register_forward_pre_hook(lambda _, x, name=name: seen.update({name: x[0]}))
    lesson = feed.lesson(np.arange(12), 5)
    return seen | {"student": lesson.batch.inputs}, lesson


def test_teachers_at_other_sizes_see_the_students_crop_flip_and_patch():
    teachers = {
        f"at{size}": {"use": "resnet", "width": 8, "input": {"size": size}, "train": TRAIN} for size in (32, 48)
    }
    data = SHAPES | {"size": 16, "augment": {"cutmix": 0.5, "mixup": 0.3}}
    seen, _ = inputs_seen(on_shapes(data=data, teachers=teachers, logits="aver"))
    assert [seen[name].shape[-1] for name in ("student", "at32", "at48")] == [16, 32, 48]
    coarse = {name: torch.nn.functional.adaptive_avg_pool2d(images, 8) for name, images in seen.items()}
    for name in teachers:
        assert (coarse[name] - coarse["student"]).abs().mean() < 0.03
        assert (coarse[name].flip(3) - coarse["student"]).abs().mean() > 0.15


def test_each_teacher_keeps_its_own_normalisation_whatever_the_students():
    teachers = {"a": untrained(own("Cnn"), input={"mean": [0.5] * 3, "std": [0.25] * 3})}
    student = own("Cnn") | {"input": {"mean": [0, 0, 0], "std": [1, 1, 1]}}
    recipe = on_shapes(student=student, teachers=teachers, logits="aver")
    seen, lesson = inputs_seen(recipe)
    standalone = plan_of(recipe).teacher("a").bare().eval()
    assert 0 <= seen["student"].min() < seen["student"].max() <= 1.0001
    torch.testing.assert_close(lesson.frozen["a"].logits, standalone((seen["student"] - 0.5) / 0.25))


def test_classes_are_matched_by_name_and_other_classes_or_chance_are_refused():
    permuted = oracle(args={"order": [2, 0, 1]}, classes=["Blue", "RED", "green"])
    assert history(kdkit.run(taught(teachers={"a": permuted}))) == history(kdkit.run(taught()))
    assert "lack the data's red, green, blue" in refusal(taught(teachers={"a": oracle(classes=["x", "y", "z"])}))
    assert "lack the data's blue. Correct" in refusal(taught(teachers={"a": oracle(classes=["red", "green", "bleu"])}))
    before = entries("models")
    assert "no better than guessing" in refusal(taught(teachers={"a": oracle(args={"order": [2, 0, 1]})}))
    assert entries("models") == before


def test_stored_outputs_agree_with_live_ones_and_follow_views_data_and_teacher():
    data = SHAPES | {"augment": {"mixup": 0.4, "cutmix": 0.4}}
    recipe = on_shapes(data=data, teachers={"a": untrained(own("Cnn"))}, logits="mag")
    stored, live = (history(kdkit.run(recipe, [f"train.views={views}"])) for views in (2, "live"))
    assert [record["loss"] for record in stored] == pytest.approx([record["loss"] for record in live], rel=1e-4)
    for number, change in enumerate(["data.augment.flip=0", "data.count=50", "teachers.a.seed=1"], 2):
        kdkit.run(recipe, ["train.views=2", change])
        assert len(entries("outputs")) == 2 * number


def test_a_view_depends_on_neither_its_batch_nor_the_process():
    code = (
        "import sys, json, numpy, torch; from support.runs import plan_of\n"
        "batch = plan_of(json.loads(sys.argv[1])).data.viewed(numpy.array([7]), 3); torch.save(batch.inputs, 'view.pt')"
    )
    recipe = on_shapes(data=SHAPES | {"augment": {"mixup": 1.0, "blur": 1.0}})
    subprocess.run(
        [sys.executable, "-c", code, json.dumps(recipe)],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        check=True,
    )
    data = plan_of(recipe).data
    torch.testing.assert_close(data.viewed(np.array([2, 7, 11]), 3).inputs[1:2], torch.load("view.pt"))
    assert not torch.allclose(data.viewed(np.array([7]), 4).inputs, torch.load("view.pt"))


@pytest.mark.parametrize(("name", "options"), [("aver", {"divergence": "dkd"}), ("camkd", {})])
def test_label_dependent_losses_take_both_labels_of_a_blend(name, options):
    student, teachers = torch.randn(1, 4), torch.randn(3, 1, 4)
    pure = [step(student, teachers, [label]) for label in (0, 2)]
    blend = step(student, teachers, [0], mix=kdkit.Mix(["other"], torch.tensor([2]), torch.tensor([0.25])))
    made = strategy(name, blend, **options)
    if name == "camkd":
        surprise = -(teachers[:, 0].log_softmax(1) @ torch.tensor([0.75, 0, 0.25, 0]))
        torch.testing.assert_close(made.weights(blend)[0], (1 - surprise.softmax(0)) / 2)
    else:
        torch.testing.assert_close(made(blend).value, 0.75 * made(pure[0]).value + 0.25 * made(pure[1]).value)


def test_the_mask_lets_a_teacher_be_right_by_either_label_of_a_blend():
    teachers = 5 * torch.eye(3)[:, None]
    blend = step(torch.zeros(1, 3), teachers, [0], mix=kdkit.Mix(["other"], torch.tensor([2]), torch.tensor([0.25])))
    assert (strategy("mag", blend).weights(blend)[0] > 0).tolist() == [True, False, True]


def test_two_processes_train_features_alone_as_one_process_does():
    """The head gets no gradient from the strategy, and `Cnn` has a layer that is never run. Ranks whose projectors
    drifted apart would not end where one process does."""
    student = own("Cnn") | {"factory": "support.own_code:cnn_without_batch_norm"}
    recipe = on_shapes(
        student=student, teachers={"a": untrained(own("Cnn"))}, features=["fitnet", "rkd"], task={"weight": 0}
    )
    recipe["train"] |= {"optimizer": "sgd", "lr": 0.05, "views": 1, "keep": "last", "batch_size": 14}
    one, two = on_one_device_and_on_two(recipe)
    torch.testing.assert_close(weights(two), weights(one), atol=1e-5, rtol=1e-4)
    assert history(two)[-1] == pytest.approx(history(one)[-1], rel=1e-4)
    assert (two["train"]["devices"], two["train"]["batch_size"]) == (2, 14)


def test_the_result_shows_baseline_teachers_and_terms_and_a_weight_of_0_is_plain_training(cli):
    Path("r.yaml").write_text(json.dumps(taught(logits={"use": "aver", "weight": 0}, baseline=True)), encoding="utf-8")
    table = cli("run", "r.yaml", "--out", "run").out
    assert all(word in table for word in ("student alone", "teacher a", "logits.aver", "task "))
    assert same_weights(weights({"run": "run"}), weights({"run": "run"}, "baseline"))


def test_a_run_records_its_global_batch_rate_and_seed():
    result = kdkit.run(toy(seed=7))
    assert (result["seed"], result["train"]) == (7, {"epochs": 3, "batch_size": 12, "lr": 0.05, "devices": 1})


def test_any_factory_in_a_file_with_local_weights_is_a_teacher():
    Path("mine.py").write_text("from torch import nn\ndef big(width): return nn.Linear(6, width)", encoding="utf-8")
    torch.save({"weight": torch.eye(3, 6), "bias": torch.zeros(3)}, "mine.pth")
    teacher = {"use": "module", "factory": "mine.py:big", "args": {"width": 3}, "checkpoint": "mine.pth"}
    assert kdkit.run(taught(teachers={"a": teacher}))["teachers"]["a"]["val"]["top1"] == 1


@pytest.mark.parametrize("name", ["aver", "entropy", "camkd", "mag"])
@pytest.mark.parametrize("copies", [1, 3])
def test_one_teacher_or_three_copies_is_plain_distillation_under_every_weighting(name, copies):
    student, teacher = torch.randn(5, 4), torch.randn(5, 4)
    given = step(student, teacher.expand(copies, 5, 4), teacher.argmax(1))
    plain = 16 * torch.nn.functional.kl_div(
        (student / 4).log_softmax(1), (teacher / 4).softmax(1), reduction="batchmean"
    )
    options = {"gate_regulariser": 0} if name == "mag" else {}
    torch.testing.assert_close(strategy(name, given, **options)(given).value, plain)


def test_the_export_holds_the_student_alone_at_any_batch_size_with_its_opset_and_preparation():
    deploy = {"use": "onnxruntime", "max_batch": 4, "check_samples": 0}
    result = kdkit.run(on_shapes(teachers={"a": untrained(own("Cnn", channels=512))}, features="fitnet", deploy=deploy))
    bundle = Path(result["run"], "deploy", "onnxruntime")
    manifest = json.loads((bundle / "manifest.json").read_bytes())
    assert (manifest["details"]["opset"], manifest["data"]["settings"]["mean"]) == (13, [0.485, 0.456, 0.406])
    assert (bundle / "model.onnx").stat().st_size < 4.5 * result["student"]["parameters"]
    session = onnxruntime.InferenceSession(bundle / "model.onnx")
    for images in (torch.randn(1, 3, 32, 32), torch.randn(3, 3, 32, 32)):
        expected = kdkit.load(result["run"])(images).detach().numpy()
        np.testing.assert_allclose(session.run(None, {"input": images.numpy()})[0], expected, atol=1e-4)
