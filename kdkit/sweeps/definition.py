"""A sweep file, and the runs that it stands for."""

import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt

from kdkit.errors import KdkitError, blaming, suggest
from kdkit.interfaces.component import Options
from kdkit.pipeline.components import checked_choice
from kdkit.pipeline.robustness import require_disturbances
from kdkit.recipe.document import apply_override, locate, read_plain, shipped_recipes
from kdkit.recipe.problems import Problems
from kdkit.recipe.slots import Seed
from kdkit.recipe.validation import load_recipe
from kdkit.store.fingerprint import fingerprint

MOST_RUNS = 10_000
type Changes = dict[str, Any]
"""Values by a recipe's dotted keys."""


class Budget(Options):
    deploy: str | dict[str, Any] = "onnxruntime"
    """The `deploy` block through which each variant's student is measured."""
    latency_ms: PositiveFloat | None = None
    """The longest that the network may take for one sample."""
    parameters: PositiveInt | None = None
    megabytes: PositiveFloat | None = None
    """The largest that the model's file may be."""


class Definition(Options):
    recipe: str
    """A path from the sweep file, or a shipped recipe."""
    set: Changes = Field(default={})
    """Changes for every variant."""
    variants: dict[str, Changes | None] = Field(default={})
    """Changes by name. Without any, there is the recipe as it is."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default={})
    """Values by key. Each variant but the `baseline` is run with every combination of them."""
    seeds: Annotated[list[Seed], Field(min_length=1)] = Field(default=[0, 1, 2])
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    """Pool the data, and test on each of this many sets of signers or groups in turn."""
    baseline: str | None = None
    """The variant that the others are compared with. By default each is compared with its own student alone."""
    robustness: bool = False
    """Also score each student on disturbed inputs."""
    budget: Budget | None = None
    """Name and deploy the variant that does best on validation data within these limits."""


@dataclass(frozen=True)
class Trial:
    variant: str
    seed: int
    fold: int | None
    overrides: list[str]

    def __str__(self) -> str:
        return f"{self.variant}, seed {self.seed}" + ("" if self.fold is None else f", fold {self.fold}")


class Sweep:
    def __init__(self, source: str, overrides: Sequence[str]) -> None:
        """`source` is a sweep or a recipe. An override is the sweep's own if its key is, and otherwise the recipe's."""
        is_recipe = not Path(source).is_file() and source in shipped_recipes().keys() - shipped_recipes("sweep").keys()
        file = locate(source, Path(), "recipe" if is_recipe else "sweep")
        own = [
            override
            for override in overrides
            if override.partition("=")[0].partition(".")[0] in Definition.model_fields
        ]
        document = read_plain(file)
        if "recipe" not in document.values and {"data", "student", "extends"} & document.values.keys():
            document.values = {"recipe": file.name}  # a recipe by itself is swept over seeds
        for override in own:
            apply_override(document, override)
        problems = Problems(document)
        self.definition: Definition = problems.parse(Definition, document.values, (), [])
        problems.raise_if_any()
        self.name, self.recipe = file.stem, locate(self.definition.recipe, file.parent)
        self._last = [override for override in overrides if override not in own]
        self.variants = self._expanded()
        self._keys: dict[str, str] = {}
        self._check()

    def key(self, trial: Trial) -> str:
        """Equal for trials that give the same row of the table, in whatever sweep."""
        return fingerprint(self._keys[trial.variant], str(trial), self.definition.baseline, self.definition.folds)

    def _expanded(self) -> dict[str, list[str]]:
        definition, grid = self.definition, self.definition.grid
        named = definition.variants or {"" if grid else self.recipe.stem: None}
        if definition.baseline not in (None, *named):
            raise KdkitError(
                f"baseline: there is no variant '{definition.baseline}'; {suggest(definition.baseline, named)}"
            )
        runs = len(named) * len(definition.seeds) * (definition.folds or 1)
        if runs * math.prod(map(len, grid.values())) > MOST_RUNS:
            raise KdkitError(f"a sweep may have {MOST_RUNS:,} runs at most")
        variants = {}
        for name, changes in named.items():
            for values in [()] if name == definition.baseline else itertools.product(*grid.values()):
                point = as_overrides(dict(zip(grid, values, strict=False)))
                label = ", ".join(filter(None, [name, *(override.replace('"', "") for override in point)]))
                variants[label] = [*as_overrides(definition.set), *self._last, *as_overrides(changes or {}), *point]
        return variants

    def _check(self) -> None:
        """Every variant's mistakes, before any of them runs."""
        definition, tasks = self.definition, set()
        mistakes: dict[str, list[str]] = {}
        for trial in self.trials()[: len(self.variants)]:
            try:
                recipe = load_recipe(self.recipe, trial.overrides)
                tasks.add(recipe.task.name)
                self._keys[trial.variant] = fingerprint(recipe.identities() | {"seed": None})
                if any(override.partition("=")[0] == "seed" for override in self.variants[trial.variant]):
                    raise KdkitError("a sweep sets `seed` itself; list them in `seeds`")
                if definition.robustness:
                    require_disturbances(recipe.data.component)
            except KdkitError as error:
                mistakes.setdefault(str(error), []).append(trial.variant)
        if mistakes:
            raise KdkitError("\n".join(f"variant {'; '.join(names)}: {error}" for error, names in mistakes.items()))
        if len(tasks) > 1:
            raise KdkitError(f"the variants' tasks differ, so their scores do not compare: {', '.join(sorted(tasks))}")
        if len(set(definition.seeds)) < len(definition.seeds):
            raise KdkitError("seeds: one of them is there twice")
        if definition.budget:
            with blaming("budget"):
                checked_choice("deploy", definition.budget.deploy, recipe.registry)

    def trials(self) -> list[Trial]:
        """Seed by seed, so that a sweep which is cut short still compares all its variants."""
        definition = self.definition
        shared = [f"baseline={json.dumps(definition.baseline is None)}", "deploy=null"]
        return [
            Trial(
                name,
                seed,
                fold,
                [*overrides, *shared, f"seed={seed}", *([f"data.fold=[{fold}, {definition.folds}]"] if fold else [])],
            )
            for seed in definition.seeds
            for fold in (range(1, definition.folds + 1) if definition.folds else [None])
            for name, overrides in self.variants.items()
        ]


def as_overrides(changes: Changes) -> list[str]:
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in changes.items()]
