"""A plugin package to start from."""

import keyword
import re
from importlib.util import find_spec
from pathlib import Path
from string import Template

from kdkit.errors import KdkitError
from kdkit.files import write_text
from kdkit.registry import Registry

_TEMPLATE = Path(__file__).with_name("plugin_template")


def write_plugin(folder: Path) -> str:
    """Gives the name of the strategy in it."""
    project = folder.resolve().name
    package = project.replace("-", "_").lower()
    if not re.fullmatch(r"[a-z][a-z0-9_]*[a-z0-9]", package) or keyword.iskeyword(package):
        raise KdkitError(f"'{project}' cannot name a package; use letters, digits, - and _, as in my-plugin")
    if folder.is_file() or any(folder.glob("*")):
        raise KdkitError(f"{folder} is not empty; choose a new folder")
    strategy = package.removeprefix("kdkit_")
    if getattr(find_spec(package), "origin", None) or strategy in Registry().components("logits"):
        raise KdkitError(f"'{package}' is already the name of a module or a strategy here; choose another")
    places = {"pyproject.toml": "pyproject.toml", "README.md": "README.md", "package.py": f"{package}/__init__.py"}
    for source, place in (places | {"test.py": f"tests/test_{package}.py"}).items():
        template = Template((_TEMPLATE / f"{source}.txt").read_text(encoding="utf-8"))
        write_text(folder / place, template.substitute(project=project, package=package, strategy=strategy))
    return strategy
