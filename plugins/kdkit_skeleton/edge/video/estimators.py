"""Pose estimators.

One is a class with a `name`, `joints` and `channels`. An instance is called with each RGB picture of one video, in
order, and gives [joints, channels], with x and y as fractions of the picture and NaN for a missing point; or None.
It may have `close()`, and a static `model_files()` that lists the files on which its points depend.
"""

import functools
import importlib
import os
import runpy
import sys
from typing import Any

from .holistic import Holistic
from .tasks_api import HolisticWithMetrics

# The name says what it does, so that nobody chooses it unknowingly.
BUILT_IN = {"mediapipe-with-metrics": HolisticWithMetrics}


def estimator_class(wanted: Any = None) -> Any:
    """From None for the default, a class, a built-in one's name, `file.py:Class` or `module:Class`."""
    found = _imported(wanted) if isinstance(wanted, str) else wanted or Holistic
    lacking = [name for name in ("name", "joints", "channels") if not hasattr(found, name)]
    if lacking or not isinstance(found, type):
        raise ImportError("an estimator is a class with `name`, `joints` and `channels`, and {} is not".format(wanted))
    return found


@functools.lru_cache(maxsize=None)
def _imported(target: str) -> Any:
    if target in BUILT_IN:
        return BUILT_IN[target]
    source, _, name = target.rpartition(":")
    if not source or (source.endswith(".py") and not os.path.isfile(source)):
        raise ImportError("an estimator is named as file.py:Class or module:Class, and there is no {}".format(target))
    sys.path.append(os.path.abspath(os.path.dirname(source)))  # for its neighbours or, for a module, the working folder
    return (runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))).get(name)
