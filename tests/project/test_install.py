"""kdkit as users install it: away from the checkout, and in a locale that is not UTF-8."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support.runs import ROOT

SHORT = ["data.classes=3", "data.signers=5", "train.epochs=2", "train.views=1"]
SHORT += [f"teachers.{name}.{change}" for name in ("ctr", "sl", "td") for change in ("train.epochs=1", "expect=0")]
SHORT += [f"deploy.{number}.check_samples=0" for number in (0, 1)]
NOT_UTF8 = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def call(*command, **keywords):
    done = subprocess.run([str(word) for word in command], capture_output=True, **keywords)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode(errors="replace")


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs a git checkout")
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_kdkit_runs_the_quickstart(route):
    source = Path("source").absolute()
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    if route == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", source)  # by way of the sdist
        (requirement,) = Path("dist").glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
            call("git", *command, cwd=source)
        requirement = f"git+{source.as_uri()}"

    # A new environment that borrows this one's libraries, but not its link to the checkout.
    venv.create("env")
    paths = sysconfig.get_paths("venv", vars={"base": str(Path("env").absolute())})
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    python, kdkit = (Path(paths["scripts"], name) for name in ("python", "kdkit"))
    call(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "-I", requirement)
    shutil.rmtree(source, ignore_errors=True)
    assert paths["purelib"] in call(python, "-c", "import kdkit_skeleton; print(kdkit_skeleton.__file__)")

    Path("mine.yaml").write_text("extends: quickstart\nname: işaret  # Türkçe", encoding="utf-8")
    table = call(kdkit, "run", "quickstart" if route == "wheel" else "mine.yaml", *SHORT, env=os.environ | NOT_UTF8)

    assert "student, distilled" in table
    (result,) = (json.loads(file.read_bytes()) for file in Path("runs").glob("*/result.json"))
    assert (result["name"], result["deploy"][0]["agreement"]) == ("quickstart" if route == "wheel" else "işaret", 1)
