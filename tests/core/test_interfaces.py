"""Third-party components of each kind, with no special case in the core."""

import subprocess
import sys
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

import pytest
import torch

import kdkit
from support.runs import TOYS, TRAIN, entries, history, refusal, same_weights, toy, weights

LEARNER = {"use": "perceptron", "train": TRAIN | {"lr": 0.05}}


def test_importing_kdkit_and_asking_for_help_load_nothing_heavy():
    code = "import sys, kdkit.cli\ntry: kdkit.cli.main(['--help'])\nfinally: print('\\nLOADED', *sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "kdkit run quickstart" in output
    assert not {"torch", "numpy", "pydantic"} & set(output.partition("LOADED")[2].split())


def test_every_public_name_resolves():
    assert [name for name in dir(kdkit) if getattr(kdkit, name) is None] == []


def test_trainable_teachers_learn_beside_the_student_and_stay_out_of_it():
    result = kdkit.run(toy(teachers={"x": "branch", "y": "branch"}, logits="mag"))
    records = history(result)
    assert records[-1]["loss.task/x"] < records[0]["loss.task/x"]
    assert result["teachers"]["y"]["val"]["top1"] > 0.6
    assert not same_weights(weights(result, "teachers/x"), weights(result, "teachers/y"))
    assert weights(result).keys() == weights(kdkit.run(toy())).keys()
    assert not entries("outputs")


@pytest.mark.parametrize(("shift", "low", "high"), [(0, 0.8, 1), (1, 0, 0.2)])
def test_a_lookup_teacher_alone_teaches_whatever_it_believes(shift, low, high):
    teachers = {"table": {"use": "answers", "shift": shift, "expect": 0}}
    recipe = toy(teachers=teachers, logits="aver", task={"weight": 0})
    assert low <= kdkit.run(recipe, ["train.keep=last"])["student"]["test"]["top1"] <= high


def test_a_features_only_teacher_is_left_out_of_the_logits():
    recipe = toy(teachers={"a": LEARNER, "e": "embedder"}, logits=["probe", "mag"], features="static_average")
    record = history(kdkit.run(recipe, ["train.views=2"]))[0]
    assert record["logits.probe.teachers"] == 1
    assert "features.static_average.distance/e" in record
    assert "features only" in refusal(recipe, ["teachers.a=null"])


def test_a_task_with_two_views_gets_both_with_their_stored_outputs():
    recipe = toy(task="two_views", teachers={"a": LEARNER}, logits="probe")
    stored, live = (history(kdkit.run(recipe, [f"train.views={views}"])) for views in (3, "live"))
    assert stored[0]["logits.probe.batch"] == 24
    assert stored[-1] == pytest.approx(live[-1], rel=1e-4)


def test_dict_inputs_train_and_deploy():
    deployers = [{"use": use, "check_samples": 0} for use in ("onnxruntime", "ncnn")]
    result = kdkit.run(toy(data={"use": "blobs", "as_dict": True}, deploy=deployers))
    assert [bundle["val"] for bundle in result["deploy"]] == [result["student"]["val"]] * 2


@pytest.mark.parametrize(
    ("fault", "cause"), [("vector", "scalars"), ("undeclared", "`reads`"), ("detached", "no gradient")]
)
def test_a_faulty_strategy_is_caught_before_the_teachers_train(fault, cause):
    assert cause in refusal(toy(teachers={"a": LEARNER}, logits={"use": "probe", "fault": fault}))
    assert not entries("models")


def test_a_plugin_sees_the_run_as_events():
    kdkit.run(toy())
    assert Path("events.txt").read_text(encoding="utf-8").split() == [
        *("run_started", "teachers", "teacher_outputs", "student:1", "student:2", "student:3"),
        *("distill", "run_finished"),
    ]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def kdkit_students(): return []", "`@kdkit.hookimpl` missing"),
        ("import nothing_here", "failed to load: ModuleNotFoundError"),
        ("@kdkit.hookimpl\ndef kdkit_logit_strategy(): ...", "kdkit_logit_strategy"),
        ("@kdkit.hookimpl\ndef kdkit_students(): return [int]", "not a subclass of kdkit.Student"),
        (
            "class Twin(kdkit.Architecture): name = 'stagcn'\n@kdkit.hookimpl\ndef kdkit_students(): return [Twin]",
            "both have a student named 'stagcn'",
        ),
    ],
)
def test_a_faulty_plugin_file_is_named(source, cause):
    Path("mine.py").write_text(f"import kdkit\n{source}", encoding="utf-8")
    message = refusal(toy(plugins=[TOYS, "mine.py"]))
    assert "mine.py" in message
    assert cause in message


def test_installed_plugins_add_commands_and_a_broken_one_stops_no_other(monkeypatch, cli):
    installed = [*entry_points(group="kdkit"), *(EntryPoint(m, m, "kdkit") for m in ("support.toys", "no_such_plugin"))]
    monkeypatch.setattr("kdkit.registry.entry_points", lambda group: installed)
    assert cli("greet", "you").out == "hello you\n"
    assert "no_such_plugin failed to load" in cli("plugins").out
    assert kdkit.run(toy(plugins=[]))["student"]["use"] == "perceptron"


def test_loading_a_run_executes_only_the_plugin_files_that_the_caller_names():
    run = kdkit.run(toy())["run"]
    with pytest.raises(kdkit.KdkitError, match="--plugin"):
        kdkit.load(run)
    assert kdkit.load(run, plugins=[TOYS])(torch.zeros(1, 6)).shape == (1, 3)
