import csv
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import kdkit
from kdkit.report.statistics import paired_difference
from kdkit.report.verdict import verdict_over_seeds
from kdkit_skeleton.disturbances import disturbed
from kdkit_skeleton.layouts import SIGN27
from support import own_code
from support.runs import ROOT, TOYS, TRAIN, distilled, history, oracle, toy, write_recipe

RIGHT, WRONG = {"use": "answers"}, {"use": "answers", "shift": 1, "expect": 0}
LONGER = TRAIN | {"epochs": 12, "lr": 0.05}


def findings(recipe):
    return {finding["symptom"]: finding["key"] for finding in kdkit.run(recipe)["diagnosis"]}


@pytest.mark.parametrize(
    ("symptom", "key", "recipe", "cure"),
    [
        ("too weak", "teachers.a", {"teachers": {"a": WRONG}, "baseline": True}, {"teachers": {"a": RIGHT}}),
        ("too alike", "teachers.b", {"teachers": {"a": WRONG, "b": WRONG}}, {"teachers": {"a": WRONG, "b": RIGHT}}),
        ("hardly ever", "data.augment", {"logits": "mag"}, {"teachers": {"a": RIGHT, "b": WRONG}}),
        ("nearly always", "logits.mask", {"logits": "mag", "teachers": {"a": WRONG}}, {"teachers": {"a": RIGHT}}),
        (
            "collapsed",
            "logits.gate_regulariser",
            {"teachers": {"a": RIGHT, "b": WRONG}, "logits": {"use": "mag", "mask": "none", "gate_regulariser": 0}},
            {"logits": {"use": "mag", "mask": "none"}},
        ),
        ("swamps", "logits.weight", {"logits": {"use": "aver", "weight": 500}}, {"logits": "aver"}),
        ("too small", "logits.use", {"logits": "mag"}, {"logits": "aver"}),
    ],
)
def test_a_fault_is_diagnosed_with_its_key_and_not_once_it_is_cured(symptom, key, recipe, cure):
    faulty = toy(teachers={"a": RIGHT, "b": oracle()}, logits="aver", train=LONGER | {"views": 1}) | recipe
    faulty["teachers"] = {name: t | {"classes": ["red", "green", "blü"]} for name, t in faulty["teachers"].items()}
    assert [found for name, found in findings(faulty).items() if symptom in name] == [key]
    assert not [name for name in findings(faulty | cure) if symptom in name]


def test_one_seed_claims_nothing_and_gives_the_command_for_a_verdict(cli):
    recipe = toy(baseline=True, train=LONGER | {"keep": "last"})
    harmed = kdkit.run(recipe | {"teachers": {"a": WRONG}, "logits": {"use": "aver", "weight": 20}})
    assert harmed["verdict"].startswith("One seed cannot show")
    assert harmed["gain"]["mean"] == pytest.approx(
        harmed["student"]["test"]["top1"] - harmed["baseline"]["test"]["top1"]
    )
    assert "It did harm." in cli(*harmed["verdict"].partition("run: kdkit ")[2].split()).out
    same = recipe | {"teachers": {"a": RIGHT}, "logits": {"use": "aver", "weight": 1e-9}}
    assert kdkit.sweep(write_recipe(same))["variants"][0]["verdict"] == "No measurable gain."


def test_a_plugin_adds_a_section_and_its_text_stays_text():
    Path("more.py").write_text(
        "import kdkit\n@kdkit.hookimpl\ndef kdkit_report_sections(run):\n"
        "    yield kdkit.Section('<script>x</script>', [f'Seed is {run.result[\"seed\"]}'])\n",
        encoding="utf-8",
    )
    run = kdkit.run(toy(seed=7))["run"]
    page = Path(kdkit.write_report(run, ["more.py"])["page"]).read_text(encoding="utf-8")
    assert ("Seed is 7" in page, "&lt;script&gt;" in page, "<script>" in page) == (True, True, False)


def test_a_plugins_finding_outlasts_a_report_made_without_it():
    finding = "kdkit.Finding('Odd', 'it is', 'seed', 'change it')"
    source = f"import kdkit\n@kdkit.hookimpl\ndef kdkit_diagnoses(run):\n    yield {finding}\n"
    Path("odd.py").write_text(source, encoding="utf-8")
    result = kdkit.run(toy(plugins=[TOYS, "odd.py"]))
    assert [finding["symptom"] for finding in kdkit.write_report(result["run"])["diagnosis"]] == ["Odd"]


def test_robustness_starts_at_the_clean_score_and_reaches_the_report(cli):
    result = kdkit.run(distilled(baseline=True, train=LONGER | {"views": 2, "lr": 0.01}))
    found = json.loads(cli("eval", result["run"], "--robustness", "--json").out)["robustness"]
    assert list(found) == ["noise", "dropped joints", "a lost hand", "dropped frames"]
    for curve in found.values():
        assert list(curve["scores"]) == ["student", "baseline", "teachers/a", "teachers/b"]
        assert curve["scores"]["student"][0] == result["student"]["test"]["top1"]
    assert min(curve["scores"]["student"][-1] for curve in found.values()) < result["student"]["test"]["top1"]
    kdkit.evaluate(result["run"], models=["baseline"], robustness=True)  # adds to the curves, and erases none
    assert json.loads(Path(result["run"], "result.json").read_bytes())["robustness"] == found
    assert "shoulder widths" in Path(result["run"], "report.html").read_text(encoding="utf-8")
    assert "no disturbances" in cli("eval", kdkit.run(toy())["run"], "--robustness", "--trust").err


def test_each_disturbance_is_as_large_as_its_unit_says():
    clips, draws = torch.ones(400, 20, 27, 3), kdkit.Draws(0, np.arange(400), 0)

    def lost(name):
        return 1 - disturbed(clips, name, 0.25, draws, SIGN27)[..., -1].mean()

    assert (disturbed(clips, "noise", 0.1, draws, SIGN27) - clips)[..., :2].std() == pytest.approx(0.1, rel=0.02)
    assert [lost("dropped joints"), lost("dropped frames")] == pytest.approx([0.25, 0.25], abs=0.02)
    assert lost("a lost hand") == pytest.approx(0.25 * 10 / 27, abs=0.01)


def test_tensorboard_and_the_example_tracker_get_every_epoch():
    recipe = toy(tensorboard=True)
    recipe["plugins"].append(str(ROOT / "examples" / "csv_tracker.py"))
    for _ in range(2):  # the second start trains nothing, and must not log twice
        result = kdkit.run(recipe)
        losses = [record["loss"] for record in history(result)]
        board = EventAccumulator(f"{result['run']}/tensorboard/student").Reload()
        assert [event.value for event in board.Scalars("loss")] == pytest.approx(losses)
        rows = csv.reader(Path(result["run"], "tracked.csv").read_text(encoding="utf-8").splitlines())
        assert [float(row[3]) for row in rows if row[2] == "loss"] == losses


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_the_report_in_light_and_dark(cli):
    recipe = toy(teachers={"a": RIGHT, "b": WRONG}, logits="mag", baseline=True, train=TRAIN | {"lr": 0.002})
    printed = cli("run", write_recipe(recipe), "--out", "run").out
    verdict = json.loads(Path("run/result.json").read_bytes())["verdict"]
    assert verdict in " ".join(printed.split())

    def shown(scheme):
        command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        command += [f"--user-data-dir={Path('profile').absolute()}", f"--blink-settings=preferredColorScheme={scheme}"]
        command += ["--window-size=1100,1500", "--screenshot=page.png", "--dump-dom"]
        done = subprocess.run([*command, Path("run/report.html").absolute().as_uri()], capture_output=True, timeout=120)
        return done.stdout.decode(), np.asarray(Image.open("page.png").convert("RGB")).astype(int)

    (page, light), (_, dark) = shown(1), shown(0)
    assert light.mean() > 230
    assert dark.mean() < 45
    assert all((np.ptp(pixels, axis=2) > 100).sum() > 1000 for pixels in (light, dark))  # the charts' coloured lines
    assert verdict in page
    titles = ["Diagnosis", "Training", "The teachers", "The student's mistakes", "Calibration"]
    assert re.findall(r"<h2>(.*?)</h2>", page) == titles
    assert not re.search(r"\b(src|href)=|url\(", page)


@pytest.mark.parametrize(
    ("gain", "correlation", "least", "most"), [(0, 0, 0, 0.09), (0, 0.9, 0, 0.09), (2, 0.7, 0.8, 1)]
)
def test_how_often_three_seeds_claim_an_effect(gain, correlation, least, most):
    """The gain is in deviations between seeds. A student and its baseline correlate, since they share a seed."""
    noise = np.random.default_rng(0).normal(0, np.sqrt(2 - 2 * correlation), (1000, 3, 1))
    verdicts = [verdict_over_seeds(paired_difference(gain + trial), 3) for trial in noise]
    assert least <= np.mean([verdict.startswith("It ") for verdict in verdicts]) <= most


def test_runs_from_python_get_a_verdict_when_they_are_reported_together(cli):
    wrong = {"factory": own_code.oracle((1, 2, 0)), "expect": 0}
    keys = {"epochs": 8, "lr": 0.1, "keep": "last", "baseline": True, "logits": {"use": "aver", "weight": 20}}
    results = [kdkit.distill(own_code.mlp(), wrong, own_code.points(), seed=n, **keys)[1] for n in range(3)]
    assert "kdkit report RUN RUN RUN" in results[0]["verdict"]
    assert cli("report", *(result["run"] for result in results)).out.endswith("It did harm.\n")
