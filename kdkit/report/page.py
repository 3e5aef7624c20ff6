"""One self-contained HTML page, with no script and nothing to fetch."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from kdkit.files import write_text
from kdkit.report.charts import layout
from kdkit.report.parts import Chart, Section


def write_page(path: Path, title: str, headline: str, sections: Sequence[Section]) -> None:
    write_text(path, _template().render(title=title, headline=headline, sections=sections))


def as_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.4f}"
    return "-" if cell is None else f"{cell:,}" if type(cell) is int else str(cell)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("kdkit.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"layout": layout, "text": as_text}
    environment.tests["chart"] = lambda figure: isinstance(figure, Chart)
    return environment.get_template("page.html")
