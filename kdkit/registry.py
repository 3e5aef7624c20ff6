"""Finds plugins, and looks their components up by name."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

import kdkit
from kdkit import hooks
from kdkit.errors import KdkitError, suggest
from kdkit.telemetry import disable_telemetry
from kdkit.user_code.imports import import_path


@dataclass(frozen=True)
class Kind:
    hook: str
    interface: str
    noun: str


KINDS = {
    "data": Kind("kdkit_data_sources", "DataSource", "data source"),
    "task": Kind("kdkit_tasks", "Task", "task"),
    "teachers": Kind("kdkit_teachers", "Teacher", "teacher"),
    "student": Kind("kdkit_students", "Student", "student"),
    "head": Kind("kdkit_heads", "Head", "head"),
    "logits": Kind("kdkit_logit_strategies", "LogitStrategy", "logit strategy"),
    "features": Kind("kdkit_feature_strategies", "FeatureStrategy", "feature strategy"),
    "deploy": Kind("kdkit_deployers", "Deployer", "deployer"),
}
"""By the recipe key that selects them."""


class Registry:
    """The installed plugins, and those in `files`. Each recipe has its own, so its files reach no other."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        disable_telemetry()  # before any plugin or factory imports a library
        self._manager = pluggy.PluginManager("kdkit")
        self._manager.add_hookspecs(hooks)
        self._found: dict[str, dict[str, Any]] = {}
        self.broken: dict[str, str] = {}
        """Installed plugins that failed, with the cause. They do not stop the others."""
        for entry in entry_points(group="kdkit"):
            try:
                self._add(entry.load(), entry.value)
            except Exception as error:
                self.broken[entry.value] = f"{type(error).__name__}: {error}"
        self.files = list(dict.fromkeys(files))
        for file in self.files:
            try:
                self._add(import_path(file), str(file))
            except Exception as error:
                raise KdkitError(f"{file}: this plugin failed to load: {type(error).__name__}: {error}") from error

    def _add(self, plugin: ModuleType, name: str) -> None:
        self._manager.register(plugin, name)
        if not self._manager.get_hookcallers(plugin):
            raise KdkitError("it implements no hook; is `@kdkit.hookimpl` missing?")
        try:
            self._manager.check_pending()  # a misspelt hook would otherwise never be called
        except pluggy.PluginValidationError:
            self._manager.unregister(plugin)
            raise

    def components(self, kind: str) -> dict[str, Any]:
        if kind not in self._found:
            interface, found = getattr(kdkit, KINDS[kind].interface), dict[str, Any]()
            for plugin, component in self._offered(KINDS[kind].hook):
                if not (isinstance(component, type) and issubclass(component, interface)):
                    raise KdkitError(f"{plugin}: {component!r} is not a subclass of kdkit.{interface.__name__}")
                if not hasattr(component, "name"):
                    raise KdkitError(f"{plugin}: {component.__name__} needs a `name`")
                if (other := found.setdefault(component.name, component)) is not component:
                    raise KdkitError(
                        f"{plugin} and {other.__module__} both have a {KINDS[kind].noun} named '{component.name}'"
                    )
            self._found[kind] = dict(sorted(found.items()))
        return self._found[kind]

    def find(self, kind: str, name: object) -> Any:
        known = self.components(kind)
        if isinstance(name, str) and name in known:
            if missing := sorted(getattr(known[name], "__abstractmethods__", ())):
                raise KdkitError(f"the {KINDS[kind].noun} '{name}' must implement {', '.join(missing)}")
            return known[name]
        failures = "".join(f" (the plugin {plugin} failed to load: {cause})" for plugin, cause in self.broken.items())
        raise KdkitError(f"there is no {KINDS[kind].noun} '{name}'; {suggest(name, known)}{failures}")

    def commands(self) -> list[Any]:
        return [command for _, command in self._offered("kdkit_commands")]

    def about_run(self, hook: str, run: Any) -> list[Any]:
        """A plugin that fails here is named, and costs the run nothing but its own part of the report."""
        found = []
        for implementation in getattr(self._manager.hook, hook).get_hookimpls():
            try:
                found += implementation.function(run)
            except Exception as error:
                print(f"warning: {implementation.plugin_name}: {hook} failed: {error!r}", file=sys.stderr)
        return found

    def announce(self, event: hooks.Event) -> None:
        self._manager.hook.kdkit_event(event=event)

    def _offered(self, hook: str) -> list[tuple[str, Any]]:
        offered = []
        for implementation in getattr(self._manager.hook, hook).get_hookimpls():
            try:
                offered += [(implementation.plugin_name, item) for item in implementation.function()]
            except Exception as error:
                self.broken[implementation.plugin_name] = f"{type(error).__name__}: {error}"
        return offered
