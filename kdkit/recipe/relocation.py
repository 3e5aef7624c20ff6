"""Finds a run's files again after its project has been moved or copied to another machine."""

import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from kdkit.progress import warn_once

FOLDERS_ABOVE = 4  # from runs/sweep/runs/RUN up to the project


def relocated(value: Any, run: Path) -> Any:
    """A recipe's values, with each absolute path that is gone replaced by the longest ending of it found near `run`."""
    if isinstance(value, dict):
        return {key: relocated(item, run) for key, item in value.items()}
    if isinstance(value, list):
        return [relocated(item, run) for item in value]
    if not isinstance(value, str) or not re.match(r"/|[A-Za-z]:[\\/]", value):
        return value
    path, function = found.groups() if (found := re.fullmatch(r"(.*\.py)(:[\w.]+)", value)) else (value, "")
    if os.path.exists(path):
        return value
    parts, folders = PureWindowsPath(path).parts[1:], run.resolve().parents[:FOLDERS_ABOVE]
    for candidate in (folder.joinpath(*parts[start:]) for start in range(len(parts)) for folder in folders):
        if os.path.exists(candidate):
            warn_once(f"{path} is gone, so {candidate} is read in its place.")
            return f"{candidate}{function}"
    return value
