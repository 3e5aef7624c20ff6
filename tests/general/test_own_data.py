"""Users' own datasets and tasks, from recipes and from Python."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from torch.utils.data import DataLoader, TensorDataset

import kdkit
from support import own_code
from support.bundles import run_py
from support.runs import TRAIN, entries, history, on_points, oracle, own, refusal

ORT = {"use": "onnxruntime", "check_samples": 0}
LONGER = TRAIN | {"lr": 0.03, "epochs": 12}


def dataset(name, **keys):
    return {"use": "dataset", "train": f"support.own_code:{name}", **keys}


def test_distill_gives_a_trained_copy_and_leaves_the_modules_and_the_store_alone():
    student, teacher = own_code.mlp(), own_code.oracle()
    before = [{key: value.clone() for key, value in model.state_dict().items()} for model in (student, teacher)]
    trained, result = kdkit.distill(
        student, [teacher], own_code.points(), own_code.more_points(), epochs=8, lr=0.05, deploy=ORT
    )
    inputs, labels = own_code.points(seed=2).tensors
    assert type(trained) is torch.nn.Sequential and (trained(inputs).argmax(1) == labels).float().mean() > 0.9
    torch.testing.assert_close([student.state_dict(), teacher.state_dict()], before, atol=0, rtol=0)
    assert student.training and all(parameter.requires_grad for parameter in teacher.parameters())
    assert kdkit.Predictor(Path(result["run"], "deploy/onnxruntime")).predict(np.eye(6)[2])["label"] == "blue"
    assert (result["views"], entries("outputs"), entries("models")) == (1, [], [])


def test_a_strategy_works_in_a_loop_of_the_users_own():
    student, teacher, (inputs, labels) = own_code.mlp(), own_code.oracle(), own_code.points().tensors
    example = kdkit.Step.of(student(inputs), [teacher(inputs).detach()], labels)
    loss = kdkit.build_strategy({"use": "camkd", "divergence": "dkd"}, example.shapes)
    optimizer = torch.optim.AdamW([*student.parameters(), *loss.parameters()], 0.05)
    for _ in range(30):
        optimizer.zero_grad()
        loss(kdkit.Step.of(student(inputs), [teacher(inputs).detach()], labels)).value.backward()
        optimizer.step()
    assert (student.eval()(inputs).argmax(1) == labels).float().mean() > 0.9


def test_random_items_run_with_live_teachers_and_repeat_exactly(monkeypatch):
    recipe = on_points(data=dataset("NoisyPoints"), teachers={"a": oracle()}, logits="aver", deploy=ORT)
    result = kdkit.run(recipe)
    assert (result["views"], entries("outputs"), result["deploy"][0]["agreement"]) == ("live", [], 1)
    monkeypatch.setenv("KDKIT_STORE", "another")
    assert history(kdkit.run(recipe, out="again")) == history(result)
    assert "items are random" in refusal(recipe, ["train.views=2"])


def test_integer_dict_inputs_deploy_at_the_first_opset_that_fits_without_what_only_the_teacher_reads():
    teacher = own("TextModel", reads_mask=True) | {"train": LONGER}
    recipe = {"data": dataset("sentences"), "teachers": {"a": teacher}, "student": own("TextModel"), "train": LONGER}
    result = kdkit.run(recipe | {"logits": "aver", "deploy": [ORT, ORT | {"opset": 18, "max_batch": 3}]})
    assert [bundle["details"]["opset"] for bundle in result["deploy"]] == [13, 18]
    for bundle in result["deploy"]:
        predictor = kdkit.Predictor(Path(result["run"], bundle["path"]))
        assert [p["index"] for p in predictor.predict_many([{"input_ids": [n, 1, 2, 3, 4]} for n in (4, 5, 9)])] == [
            1,
            2,
            0,
        ]
    with pytest.raises(kdkit.BundleError, match="lacks `input_ids`"):
        predictor.predict({"ids": [1, 2, 3, 4, 5]})


def test_the_users_own_prepare_runs_in_training_and_in_the_bundle():
    code = "import numpy as np\ndef squash(raw): return np.tanh(raw[::-1])\n"
    Path("prep.py").write_text(code, encoding="utf-8")
    recipe = on_points(data=dataset("points", prepare="prep.py:squash"), train=LONGER, deploy=ORT)
    bundle = Path(kdkit.run(recipe)["run"], "deploy/onnxruntime")
    Path("prep.py").write_text("import torch\n" + code, encoding="utf-8")
    np.save("green.npy", np.eye(6)[1])
    assert "green (" in run_py(bundle, "predict", "green.npy").stdout
    assert "not copied to the device" in refusal(recipe)


def test_unlabelled_samples_learn_from_the_teachers_and_the_baseline_gets_as_many_steps():
    few = TensorDataset(*(tensor[[0, 1, 3, 4]] for tensor in own_code.points().tensors))  # none of the third class
    keys = {"unlabelled_data": own_code.more_points(), "classes": ["r", "g", "b"], "baseline": True}
    _, result = kdkit.distill(
        own_code.mlp(), own_code.oracle(), few, own_code.points(seed=3), epochs=10, batch_size=16, lr=0.05, **keys
    )
    assert (result["data"]["train"], result["data"]["unlabelled"]) == (64, 60)
    assert result["student"]["val"]["top1"] > 0.85 > 0.7 > result["baseline"]["val"]["top1"]
    assert [record["lr"] for record in history(result)] == [record["lr"] for record in history(result, "baseline")]


def test_editing_what_a_dataset_reads_makes_another_run():
    code = "import torch\ndef data(): return list(zip(torch.load('x.pt'), [0, 1, 2] * 10))"
    Path("mine.py").write_text(code, encoding="utf-8")
    runs = []
    for seed in (0, 0, 1):
        torch.save(torch.randn(30, 6, generator=torch.Generator().manual_seed(seed)), "x.pt")
        runs.append(kdkit.run(on_points(data={"use": "dataset", "train": "mine.py:data"}))["run"])
    assert runs[0] == runs[1] != runs[2]
    assert len(entries("models")) == 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([(torch.zeros(6), 0), (torch.zeros(5), 1)], "item 1 has floats [5], but the first has floats [6]"),
        ([(torch.zeros(6), torch.zeros(6), 0)], "it has 3 parts"),
        ([(torch.full([6], torch.nan), 0)], "not finite"),
        ([(torch.zeros(6), 0.5)], "set `task` to multilabel or regression"),
        (DataLoader(own_code.points()), "give its `.dataset`"),
        ([], "is empty"),
        ([(torch.randn(6), n % 2) for n in range(20)], "needs one for each of the data's 2"),
        (
            [(torch.randn(7), n % 3) for n in range(20)],
            "student: the model fails on one sample, given its input as torch.float32 [1, 7]",
        ),
    ],
)
def test_unusable_data_is_refused_with_its_cause(data, cause):
    with pytest.raises(kdkit.KdkitError) as raised:
        kdkit.distill(own_code.mlp(), [], data)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("task", "data", "outputs", "least"), [("multilabel", "flags", 3, 0.9), ("regression", "heights", 1, 0.8)]
)
def test_the_other_tasks_learn_from_a_teacher_alone_and_deploy(task, data, outputs, least, cli):
    teachers = {"a": own("mlp", outputs=outputs, hidden=32) | {"train": LONGER}}
    recipe = {"data": dataset(data), "task": {"use": task, "weight": 0}, "teachers": teachers, "train": LONGER}
    recipe |= {"student": own("mlp", outputs=outputs), "logits": "aver", "deploy": ORT}
    result = kdkit.run(recipe)
    assert result["student"]["val"][result["metric"]] > least
    np.save("sample.npy", np.array([2.0, -2, 2, 0, 0, 0]))
    (answer,) = json.loads(cli("predict", Path(result["run"], "deploy/onnxruntime"), "sample.npy", "--json").out)
    assert answer["prediction"].get("labels") == ["0", "2"] or 3 < answer["prediction"]["0"] < 8
    for softmax in (
        "mag",
        "entropy",
        "camkd",
        "dist",
        {"use": "aver", "divergence": "kl"},
        {"use": "aver", "standardise": True},
    ):
        assert f"does not suit the task '{task}'" in refusal(recipe | {"logits": softmax})


@given(st.integers(0, 1000))
def test_their_metrics_are_scikit_learns(seed):
    generator, spec = np.random.default_rng(seed), kdkit.DataSpec(list("abc"))
    outputs, values = generator.normal(size=(2, 30, 3)).round(1)  # with ties
    task = kdkit.build_task("multilabel", spec)
    expected = {
        "map": metrics.average_precision_score(values > 0, outputs),
        "f1": metrics.f1_score(values > 0, outputs >= 0, average="micro"),
    }
    assert task.metrics(list(map(task.decode, outputs)), 1.0 * (values > 0)) == pytest.approx(expected)
    task = kdkit.build_task("regression", spec)
    scores = task.metrics(list(map(task.decode, outputs)), values)
    assert (scores["r2"], scores["mae"]) == pytest.approx(
        (metrics.r2_score(values, outputs), metrics.mean_absolute_error(values, outputs))
    )


def test_a_saved_runs_factories_run_only_when_trusted(cli):
    Path("mine.py").write_text("from torch import nn\ndef net(): return nn.Linear(6, 3)", encoding="utf-8")
    run = kdkit.run(on_points(student={"use": "module", "factory": "mine.py:net"}))["run"]
    with Path("mine.py").open("a", encoding="utf-8") as file:
        file.write("\nopen('ran', 'w').close()")
    assert "--trust" in cli("eval", run).err
    assert "trust" in refusal(on_points(teachers={"a": {"use": "run", "path": run}}, logits="aver"))
    assert not Path("ran").exists()
    assert cli("eval", run, "--trust").code == 0
    assert Path("ran").exists()
