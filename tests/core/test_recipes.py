import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

import kdkit
from kdkit.recipe.document import read_document
from kdkit.recipe.validation import load_recipe
from support.runs import ROOT, TOYS, alone, distilled, refusal, teacher, toy, write_recipe

BASE = """\
data: {use: synthetic_signs, classes: 4}
student: {use: signconv, size: s}
"""


def resolved(source, *overrides):
    return YAML(typ="safe").load(load_recipe(source, overrides).to_yaml())


def write(name, text, **how):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, **{"encoding": "utf-8"} | how)
    return name


def test_all_mistakes_are_reported_together_with_line_and_nearest_name():
    recipe = """\
data:
  use: synthetic_signs
  augment: {jiter: 0.1}
  layout: sign72
teachers:
  big: {use: ctrgnc, train: {epoch: 3}}
student: {use: signconv, size: xl, checkpont: a.pt}
logits: {use: mag, temperature: -1}
train:
  epochs: true
baselin: true
"""
    lines = refusal(write("bad.yaml", recipe)).splitlines()
    expected = [
        ("bad.yaml:3: data.augment.jiter", "did you mean 'jitter'?"),
        ("bad.yaml:4: data.layout", "did you mean 'sign27'?"),
        ("bad.yaml:6: teachers.big.use", "did you mean 'ctrgcn'?"),
        ("bad.yaml:6: teachers.big.train.epoch", "did you mean 'epochs'?"),
        ("bad.yaml:7: student.size", "choose from: m, s"),
        ("bad.yaml:7: student.checkpont", "did you mean 'checkpoint'?"),
        ("bad.yaml:8: logits.temperature", "greater than 0"),
        ("bad.yaml:10: train.epochs", "valid integer, not true"),
        ("bad.yaml:11: baselin", "did you mean 'baseline'?"),
    ]
    assert lines[0] == "the recipe has 9 mistakes:"
    assert [pair for pair in expected if not any(pair[0] in line and pair[1] in line for line in lines)] == []


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        (alone(logits="mag"), "'mag' needs teachers"),
        (distilled(teachers={"a": "ctrgcn"}), "needs `checkpoint:` or `train:`"),
        (distilled(teachers={"a": {"use": "ctrgcn", "checkpoint": "gone.pt"}}), "gone.pt does not exist"),
        (distilled(teachers={"../a": teacher(1)}), "a teacher's name"),
        (distilled(teachers={"AUX": teacher(1)}), "Windows reserves"),
        (distilled(teachers=[teacher(1)]), "give each teacher a name"),
        (distilled(plugins=[TOYS], task="masks"), "does not suit the task 'masks'"),
        (alone(train={"schedule": "step"}), "needs `milestones`"),
        (alone(train={"milestones": [3]}), "no effect without `schedule: step`"),
        (alone(train={"views": "lives"}), "did you mean 'live'?"),
        (alone(train={"lr": float("nan")}), "train.lr"),
        (alone(task={"weight": 0}), "nothing would be learned"),
        (alone(task={"weight": {"start": 1, "edn": 0}}), "did you mean 'end'?"),
        (alone(plugins=["gone.py"]), "gone.py does not exist"),
        (alone(student=None), "student: this key is required"),
        (alone(student={"size": "s"}), "needs `use:`"),
        (alone(data={"use": "synthetic_signs", "layout": {"joints": ["a", "b"], "edges": [["a", "c"]]}}), "c must be"),
        (alone(train={"device": "cpu", "precision": "fp16"}), "fp16 needs a GPU"),
        (toy(student="signconv"), "no joint layout"),
    ],
)
def test_what_cannot_work_is_refused_before_a_run_folder_is_made(recipe, cause):
    assert cause in refusal(recipe)
    assert not Path("runs").exists()


@pytest.mark.parametrize("key", ["data", "task", "teachers", "student", "logits", "deploy", "train", "plugins", "seed"])
@pytest.mark.parametrize("value", [1.5, True, "x", [[3]], {"use": [1]}, {3: {"use": {}}}])
def test_a_value_of_the_wrong_kind_never_crashes(key, value):
    assert key in refusal(distilled(**{key: value}))


def test_a_child_merges_into_its_parent_and_finds_it_and_its_plugins_beside_itself():
    write("shared/tools.py", "import kdkit\n@kdkit.hookimpl\ndef kdkit_event(event): ...")
    write("shared/base.yaml", BASE + "plugins: [tools.py]\ntrain: {epochs: 7, lr: 0.5}\ntask: {label_smoothing: 0.1}")
    child = write("mine/child.yaml", "extends: ../shared/base.yaml\ntrain: {epochs: 9}\nstudent: {use: stgcn}")
    recipe = resolved(child)
    assert (recipe["name"], recipe["train"]["epochs"], recipe["train"]["lr"]) == ("child", 9, 0.5)
    assert "size" not in recipe["student"]
    assert recipe["plugins"] == [str(Path("shared/tools.py").resolve())]


def test_a_mistake_in_a_parent_or_an_override_is_traced_there():
    write("base.yaml", BASE + "train: {epocs: 1}")
    message = refusal(write("child.yaml", "extends: base.yaml\ntrain: {lr: 0.1}"), ["student.widht=2"])
    assert "base.yaml:3: train.epocs" in message
    assert "the override 'student.widht=2'" in message


def test_overrides_reach_any_key_and_leave_aliases_alone():
    overrides = ["teachers.sl.train.lr=1e-2", "teachers.td=null", "deploy.0.threads=2", "student.head.use=mlp"]
    recipe = resolved("quickstart", *overrides, "logits={use: aver}", "features=null", "train.optimizer=sgd")
    assert {name: block["train"]["lr"] for name, block in recipe["teachers"].items()} == {"ctr": 0.005, "sl": 0.01}
    assert [(block["use"], block["temperature"]) for block in recipe["logits"]] == [("aver", 4)]
    assert (recipe["deploy"][0]["threads"], recipe["features"], recipe["train"]["lr"]) == (2, [], 0.1)
    assert "list of 2" in refusal("quickstart", ["deploy.5.threads=2"])
    assert "no such teacher to remove; did you mean 'ctr'" in refusal("quickstart", ["teachers.ctrr=null"])
    assert list(resolved({"extends": "quickstart", "teachers": {"sl": None}})["teachers"]) == ["ctr", "td"]
    assert str(Path.home() / "no such file") in refusal("magkd_autsl", ["data.path=~/no such file"])
    assert "KEY=VALUE" in refusal("quickstart", ["train.epochs"])


@pytest.mark.parametrize("how", [{"encoding": "utf-8-sig"}, {"encoding": "utf-16"}, {"newline": "\r\n"}])
def test_a_recipe_as_windows_saves_it_reads_the_same(how):
    text = "name: işaret\n" + BASE
    assert resolved(write("windows.yaml", text, **how)) == resolved(write("clean.yaml", text))


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BASE + "train:\n\tepochs: 3", "r.yaml:4: this is not valid YAML"),
        (BASE + "seed: 1\nseed: 2", "r.yaml:4: this is not valid YAML: found duplicate key"),
        (BASE + "seed: !!python/object/apply:os.mkdir [ran]", "not valid YAML"),
        ("", "a recipe is a mapping"),
        ("extends: r.yaml", "circle"),
        (BOMB, "20,000 values"),
        ("a: &a [*a]", "nested 32 deep"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested 32 deep"),
        ("#" * 300_000, "larger than a recipe may be"),
    ],
    ids=lambda value: value[:12],
)
def test_broken_or_oversized_yaml_is_refused(text, cause):
    assert cause in refusal(write("r.yaml", text))
    assert not Path("ran").exists()


def test_a_saved_recipe_is_the_same_run_from_any_folder(monkeypatch):
    first = kdkit.run(write_recipe(toy(baseline=True)))
    saved = Path(first["run"], "recipe.yaml").resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    again = kdkit.run(saved)
    assert (again["run"], again["student"]) == (first["run"], first["student"])


def test_the_autsl_recipe_says_where_its_data_comes_from():
    message = refusal("magkd_autsl")
    assert all(words in message for words in ("data.path", "Ankara University", "SAM-SLR", "docs/clips.md"))


@pytest.mark.parametrize("file", sorted((ROOT / "recipes").glob("*.yaml")), ids=lambda file: file.stem)
def test_shipped_recipes_fit_the_schema_and_their_components(file, cli):
    schema, recipe = json.loads(cli("schema").out), YAML(typ="safe").load(file)
    jsonschema.validate(recipe, schema)
    absent = {"mlckd_stl10": "teachers.r50.path", "mlckd_imagenet": "teachers.r50.checkpoint"}
    keys = [*["data.path"] * ("path" in read_document(file).values["data"]), *filter(None, [absent.get(file.stem)])]
    jsonschema.validate(resolved(file, *(f"{key}={file}" for key in keys)), schema)
    for mistake in ({"student": {"use": "stagcn", "sise": "m"}}, {"logits": [{"use": "mag", "mask": "firm"}]}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(recipe | mistake, schema)
