import csv
import json
from pathlib import Path
from statistics import mean, stdev

import numpy as np
import pytest
from scipy import stats

import kdkit
from kdkit.report.statistics import paired_difference
from kdkit.sweeps.definition import Sweep
from support.clips import pack
from support.runs import ROOT, TRAIN, alone, distilled, entries, toy, write_recipe

ALONE = {"teachers": None, "logits": None}
TEACHER = {"use": "perceptron", "train": TRAIN | {"lr": 0.05}}


def sweep_of(recipe=None, **definition):
    recipe = recipe or toy(teachers={"t": TEACHER}, logits="aver", train=TRAIN | {"lr": 0.01, "views": 2})
    return write_recipe({"recipe": write_recipe(recipe), "seeds": [0, 1]} | definition, "trial.yaml")


def results(row):
    return [json.loads(Path(run, "result.json").read_bytes()) for run in row["runs"]]


def when_trained():
    return {file: file.stat().st_mtime_ns for entry in entries("models") for file in entry.glob("*.safetensors")}


def test_the_table_is_what_its_runs_scored_and_the_same_in_every_form(cli):
    file = sweep_of(variants={"alone": ALONE, "=kd": {}}, grid={"logits.temperature": [1, 4]}, baseline="alone")
    done = cli("sweep", file, "--out", "s")
    table = json.loads(Path("s/sweep.json").read_bytes())
    rows = {row["variant"]: row for row in table["variants"]}
    assert list(rows) == ["alone", "=kd, logits.temperature=1", "=kd, logits.temperature=4"]
    scores = {name: [result["student"]["test"]["top1"] for result in results(row)] for name, row in rows.items()}
    saved = list(csv.DictReader(Path("s/sweep.csv").read_text(encoding="utf-8").splitlines()))
    for (name, row), line in zip(rows.items(), saved, strict=True):
        assert [result["seed"] for result in results(row)] == [0, 1]
        assert (row["test"]["mean"], row["test"]["sd"]) == pytest.approx((mean(scores[name]), stdev(scores[name])))
        assert float(line["test_mean"]) == row["test"]["mean"]
        assert f"{row['test']['mean']:.4f}" in done.out
        assert name in Path("s/sweep.html").read_text(encoding="utf-8")
        if name != "alone":
            assert row["difference"]["mean"] == pytest.approx(mean(scores[name]) - mean(scores["alone"]), abs=1e-6)
            assert line["variant"] == f"'{name}"  # not a formula
    assert table["winner"] == max(rows, key=lambda name: rows[name]["val"]["mean"])
    assert len(entries("models")) == 1 + 6  # the teacher once


def test_a_sweep_survives_a_failed_variant_and_resumes_without_training(cli):
    file = sweep_of(variants={"broken": {"teachers.t.expect": 1, "teachers.t.train.lr": 1e-9}, "fine": {}})
    first = cli("sweep", file, "--json")
    table, trained = json.loads(first.out), when_trained()
    assert (first.code, [row["variant"] for row in table["variants"]]) == (1, ["fine"])
    assert [failure["trial"] for failure in table["failed"]] == ["broken, seed 0", "broken, seed 1"]
    own = results(table["variants"][0])
    gains = [result["student"]["test"]["top1"] - result["baseline"]["test"]["top1"] for result in own]
    assert table["variants"][0]["difference"]["mean"] == pytest.approx(mean(gains), abs=1e-6)
    assert json.loads(cli("sweep", file, "--json").out) == table
    assert when_trained() == trained != {}


def test_jobs_at_once_give_the_table_of_one_at_a_time(monkeypatch):
    together = kdkit.sweep(sweep_of(), out="together", jobs=2)["variants"][0]
    monkeypatch.setenv("KDKIT_STORE", "another")
    apart = kdkit.sweep(sweep_of(), out="apart")["variants"][0]
    assert together | {"runs": None} == apart | {"runs": None}


def test_folds_test_on_each_signer_once_and_never_train_on_them():
    recipe = distilled(data={"use": "keypoints", "path": pack(signers=np.arange(24) // 3), "frames": 4})
    row = kdkit.sweep(sweep_of(recipe, folds=2, seeds=[0], robustness=True))["variants"][0]
    tested = [kdkit.RunRecord(Path(run)).samples("test") for run in row["runs"]]
    assert sorted(name for fold in tested for name in fold["id"]) == sorted(f"clip{n}" for n in range(24))
    assert not set(tested[0]["group"]) & set(tested[1]["group"])
    assert all(result["data"]["train"] + result["data"]["val"] == 12 for result in results(row))
    assert row["teachers"]["a"] == pytest.approx(mean(r["teachers"]["a"]["test"]["top1"] for r in results(row)))
    noisy = [result["robustness"]["noise"]["scores"]["student"][3] for result in results(row)]
    assert row["robustness"]["noise 0.1"] == pytest.approx(mean(noisy))


def test_variants_on_different_samples_are_not_paired_and_say_so():
    variants = {"four": {}, "two": {"data.classes": 2}}
    table = kdkit.sweep(sweep_of(alone(), variants=variants, baseline="four"))
    assert table["variants"][1]["difference"]["over"] == ["seeds"]
    assert "different samples" in table["caveats"][-1]


def test_a_budget_names_and_deploys_the_best_student_that_fits():
    recipe = alone(train=TRAIN | {"epochs": 6, "lr": 0.02})
    variants = {"idle": {"student.width": 0.1, "train.lr": 1e-9}, "small": {}, "large": {"student.width": 1}}
    budget = {"parameters": 30_000, "deploy": {"use": "onnxruntime", "check_samples": 0}}
    table = kdkit.sweep(sweep_of(recipe, variants=variants, seeds=[0], budget=budget), out="s")
    assert [row["fits"] for row in table["variants"]] == [True, True, False]
    assert table["budget"]["variant"] == "small"
    assert Path(table["budget"]["bundle"], "run.py").is_file()
    assert "Accuracy against latency" in Path("s/sweep.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({"variants": {"a": {}, "b": {"logits.temprature": 2}}}, "variant b: .*temperature"),
        ({"variants": {"alone": ALONE}, "baseline": "alon"}, "no variant 'alon'"),
        ({"seed": [1]}, "trial.yaml.*seeds"),
        ({"seeds": [1, 1]}, "twice"),
        ({"grid": {"seed": [1, 2]}}, "list them in `seeds`"),
        ({"robustness": True}, "no disturbances"),
        ({"variants": {"a": ALONE, "b": ALONE | {"task": "multilabel"}}}, "tasks differ"),
        ({"folds": 2, "set": {"teachers.known": "answers"}}, "known.*other_data"),
        ({"grid": {f"k{n}": list(range(10)) for n in range(9)}}, "10,000 runs"),
        ({"seeds": list(range(101)), "folds": 100}, "10,000 runs"),
        ({"budget": {"deploy": "onxruntime"}}, "onnxruntime"),
    ],
)
def test_mistakes_are_refused_before_any_run(definition, message):
    with pytest.raises(kdkit.KdkitError, match=f"(?s){message}"):
        kdkit.sweep(sweep_of(**definition))
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", [path.stem for path in sorted(ROOT.glob("sweeps/*.yaml"))])
def test_the_shipped_sweeps_are_valid(name):
    assert len(Sweep(name, [f"data.path={pack()}"]).trials()) >= 6


@pytest.mark.parametrize("shape", [(1, 30), (5, 1)])
def test_with_one_seed_or_one_sample_the_interval_is_students(shape):
    differences = np.random.default_rng(0).normal(0.3, 1, shape)
    expected = stats.ttest_1samp(differences.ravel(), 0).confidence_interval()
    assert paired_difference(differences).interval == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("wins", "losses", "samples"), [(4, 0, 200), (4, 0, 8), (7, 0, 200), (30, 20, 500), (30, 12, 500)]
)
def test_few_disagreements_are_judged_as_the_exact_sign_test_judges_them(wins, losses, samples):
    difference = paired_difference([[1] * wins + [-1] * losses + [0] * (samples - wins - losses)])
    assert excludes_zero(difference) == (stats.binomtest(wins, wins + losses).pvalue < 0.05)


@pytest.mark.parametrize(("seeds", "samples"), [(0.02, 0.3), (0.0, 0.3), (0.1, 0.0)])
def test_the_interval_covers_the_truth_95_times_in_100(seeds, samples):
    rng = np.random.default_rng(0)
    noises = (
        rng.normal(0, seeds, (3, 1)) + rng.normal(0, samples, 200) + rng.normal(0, 0.3, (3, 200)) for _ in range(1000)
    )
    assert 0.92 <= mean(not excludes_zero(paired_difference(noise)) for noise in noises) <= 0.99


@pytest.fixture
def ray_cluster(monkeypatch):
    import ray

    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=2**27, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()


def test_a_sweep_on_ray_gives_the_table_of_one_run_here(ray_cluster, monkeypatch):
    file = write_recipe({"recipe": write_recipe(toy()), "seeds": [0, 1]}, "seeds.yaml")
    there = kdkit.sweep(file, out="there", ray="auto")
    assert (there["failed"], len(list(Path("there/runs").glob("*.log")))) == ([], 2)
    monkeypatch.setenv("KDKIT_STORE", "other")
    assert there["variants"][0]["test"] == kdkit.sweep(file, out="here")["variants"][0]["test"]


def excludes_zero(difference):
    return not difference.interval[0] <= 0 <= difference.interval[1]
