"""Adds the verdict and the diagnosis to a run's result, and writes its page."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kdkit.files import write_json
from kdkit.registry import Registry
from kdkit.report import sections
from kdkit.report.diagnosis import diagnose
from kdkit.report.page import write_page
from kdkit.report.parts import Section
from kdkit.report.record import RunRecord
from kdkit.report.verdict import gain, verdict


def write_report(run: str | os.PathLike[str], plugins: Sequence[str | os.PathLike[str]] = ()) -> dict[str, Any]:
    """Writes the run's `report.html` afresh. Gives its path, the verdict and the diagnosis."""
    folder = RunRecord(Path(run)).folder
    with folder.locked():
        result = conclude(Path(run), Registry(map(Path, plugins)))
    return {"page": str(folder.report), **{key: result[key] for key in ("verdict", "gain", "diagnosis")}}


def conclude(path: Path, registry: Registry) -> dict[str, Any]:
    """With the folder locked. Gives the result."""
    run = RunRecord(path)
    found, difference = [*diagnose(run), *registry.about_run("kdkit_diagnoses", run)], gain(run)
    diagnosis, loaded = list(map(asdict, found)), {file.resolve() for file in registry.files}
    if absent := [file for file in run.recipe["plugins"] if Path(file).resolve() not in loaded]:
        diagnosis += [finding for finding in run.result.get("diagnosis", ()) if finding not in diagnosis]
    run.result |= {"gain": difference and difference.as_json(), "verdict": verdict(run), "diagnosis": diagnosis}
    write_json(run.folder.result, run.result)
    page = [sections.answer(run), *sections.findings(run), sections.training(run)]
    page += [*registry.about_run("kdkit_report_sections", run), *sections.robustness(run), *sections.deployments(run)]
    if absent:
        names = ", ".join(Path(file).name for file in absent)
        page.append(Section("Plugins", [f"Any sections from {names} are left out; `kdkit report --plugin` adds them."]))
    write_page(run.folder.report, run.result["name"], run.result["verdict"], page)
    return run.result
