"""The docs' commands and examples run, in one folder, as a reader would run them."""

import re
import runpy
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import kdkit
from kdkit.recipe.validation import load_recipe
from support.clips import pack
from support.runs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"), key=lambda page: (page.stem == "continuous", page))]
# These build on the first one's files, or on none; all the others build on the quickstart.
GENERAL = [ROOT / "docs" / f"{name}.md" for name in ("models", "datasets", "strategies", "mlckd", "okdhp")]


def blocks(page):
    found = re.findall(r"^( *)```(\w+)\n(.*?)^\1```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, textwrap.dedent(body)) for _, language, body in found]


def file_named_by(body):
    return (named := re.match(r"# (\S+\.(?:py|yaml))\n", body)) and Path(named.group(1))


def run_examples(pages, cli):
    for page in pages:
        for language, body in blocks(page):
            if file := file_named_by(body):
                file.parent.mkdir(exist_ok=True)
                file.write_text(body, encoding="utf-8")
            elif language == "python":
                exec(compile(body, page, "exec"), {})
            elif language == "sh":
                for program, *arguments in map(shlex.split, body.splitlines()):
                    if program == "python3":
                        subprocess.run([sys.executable, *arguments], check=True)
                    else:
                        assert (program, (done := cli(*arguments)).code) == ("kdkit", 0), (page.name, done.err)
            else:
                assert language in ("console", "toml", "text"), page.name


def test_the_examples_for_any_model_run(cli):
    run_examples(GENERAL, cli)
    assert load_recipe("pretrained.yaml", ["data.path=."]).teachers["r50"].slot.input == {"size": 128}


def test_the_examples_on_signs_run(cli):
    run_examples([page for page in PAGES if page not in GENERAL], cli)
    assert kdkit.check("signs.yaml", [f"data.path={pack()}", "train.batch_size=2"])["views"] == 15
    quickstart = kdkit.run("quickstart", out="runs/quickstart")
    assert min(model["test"]["top1"] for model in (quickstart["student"], *quickstart["teachers"].values())) > 0.5
    assert quickstart["deploy"][1]["details"]["target"] == "jetson-nano"


def test_the_plugins_shown_are_the_ones_in_examples():
    shown = {file_named_by(body): body.partition("\n")[2] for _, body in blocks(ROOT / "docs" / "plugins.md")}
    for name in ("sharpest.py", "pt2/__init__.py", "pt2/backend.py"):
        assert next(ROOT.glob(f"examples/*/{name}")).read_text(encoding="utf-8").endswith(shown[Path(name)])


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["render"](), "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        text = (page.parent / file if file else page).read_text(encoding="utf-8", errors="replace")
        headings = [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)
        ]
        assert not anchor or anchor in headings
