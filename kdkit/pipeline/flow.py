"""A whole run: data, teachers, their outputs, the student, the baseline, deployment."""

import os
import platform
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

import kdkit
from kdkit.deployment.deploy import Subject, deploy, try_deployers
from kdkit.errors import KdkitError, import_extra
from kdkit.files import copy_file, write_arrays, write_json, write_text
from kdkit.hooks import Event
from kdkit.interfaces.networks import Network, Teacher
from kdkit.launchers import Launch, launch
from kdkit.pipeline import jobs
from kdkit.pipeline.assessment import assess_frozen, assess_peer, score_student
from kdkit.pipeline.code_record import record_code
from kdkit.pipeline.crew import Crew
from kdkit.pipeline.duties import serve
from kdkit.pipeline.exhaustion import explaining_exhaustion
from kdkit.pipeline.plan import STUDENT, Plan
from kdkit.pipeline.run_folder import FORMAT, SAMPLES, RunFolder
from kdkit.pipeline.saved import Joined
from kdkit.pipeline.stored_splits import store_splits
from kdkit.pipeline.tensorboard import TensorBoard, replay_into_tensorboard
from kdkit.pipeline.trained import Job, Trained, obtain_trained
from kdkit.pipeline.view_count import choose_views
from kdkit.progress import say, warn_once
from kdkit.recipe.document import RecipeSource, read_document
from kdkit.recipe.model import numbered
from kdkit.recipe.validation import load_recipe
from kdkit.report.writing import conclude
from kdkit.store.entries import Store
from kdkit.store.fingerprint import fingerprint
from kdkit.training.fit import Trainer
from kdkit.training.hardware import describe

STAGES = ("data", "teachers", "teacher_outputs", "distill", "baseline", "deploy")


def run(
    recipe: RecipeSource, overrides: Sequence[str] = (), out: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """Runs a recipe (a path, a shipped name or a dict), or resumes it. Gives `result.json`, with `run` added."""
    return run_in(Store(), recipe, overrides, out, launched=launch())


def run_in(
    store: Store,
    recipe: RecipeSource,
    overrides: Sequence[str],
    out: str | os.PathLike[str] | None,
    under: Path = Path("runs"),
    launched: Launch | None = None,
) -> dict[str, Any]:
    started = time.perf_counter()
    checked = load_recipe(recipe, overrides)
    with (
        torch.random.fork_rng(devices=[]),  # the caller's own random stream is left alone
        explaining_exhaustion(f"{store.root} or {out or under}"),
        Crew(launched) as crew,
    ):
        if launched and launched.rank:
            return serve(lambda: Plan(checked, store, crew))
        crew.introduce(plan := Plan(checked, store, crew))
        parts = plan.fingerprints()
        name = re.sub(r"[^\w.-]+", "-", plan.recipe.run.name, flags=re.ASCII)
        folder = RunFolder(Path(out) if out else under / f"{name}-{fingerprint(parts)[:8]}")
        result = _Run(plan, folder, parts, started).carry_out() | {"run": str(folder.path)}
        crew.dismiss(result)
        return result


class _Run:
    def __init__(self, plan: Plan, folder: RunFolder, parts: dict[str, str], started: float) -> None:
        self.plan = plan
        self.recipe = plan.recipe
        self.folder = folder
        self.parts = parts
        self.started = started
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self.teachers: dict[str, dict[str, Any]] = {
            name: {"use": teacher.name, **plan.profiles[name].size} for name, teacher in plan.recipe.teachers.items()
        }

    def carry_out(self) -> dict[str, Any]:
        plan, folder = self.plan, self.folder
        if self.recipe.run.tensorboard:
            import_extra("tensorboard", "tensorboard")
        earlier = folder.record_if_own(self.parts)
        views = earlier["views"] if earlier else choose_views(plan)
        if folder.finished_result():
            say(f"{folder.path} is already trained.")
        else:
            plan.try_one_step()
            try_deployers(self.recipe.deploy, plan.student(), plan.task, plan.data)
        with folder.locked():
            folder.record_if_own(self.parts)
            # Once the scores are written, the run's weights are final, whatever becomes of the store.
            result = folder.finished_result() or self._train_all(views)
            try:
                self._deploy_missing(result)
            finally:
                result = conclude(folder.path, self.recipe.registry)
            if self.recipe.run.tensorboard and not folder.tensorboard.exists():  # asked for once the run was over
                replay_into_tensorboard(folder)
        self._announce("run_finished", result)
        return result

    def _train_all(self, views: int | None) -> dict[str, Any]:
        self._open_folder(views)
        self.seconds["data"] = time.perf_counter() - self.started
        with self._stage("teachers"):
            weights = self._prepare_teachers()
        with self._stage("distill"):
            models = {"student": self._distil(weights, views)}
        if self.recipe.run.baseline:
            with self._stage("baseline"):
                models["baseline"] = self._student_entry("baseline", jobs.baseline_job(self.plan))[0]
        result: dict[str, Any] = {
            "format": FORMAT,
            "name": self.recipe.run.name,
            "seed": self.recipe.run.seed,
            "train": self.recipe.run.train.model_dump(include={"epochs", "batch_size", "lr", "devices"}),
            "metric": self.plan.task.metric,
            "data": self.plan.data.summary(),
            "distilled": bool(self.recipe.strategies),
            "views": views or "live",
            **models,
            "teachers": self.teachers,
            "deploy": [],
            "seconds": {stage: round(seconds, 2) for stage, seconds in self.seconds.items()},
            "hardware": describe(self.plan.hardware),
            "versions": {"kdkit": kdkit.__version__, "python": platform.python_version()}
            | {package: version(package) for package in ("torch", "numpy", "onnx")},
        }
        self._record_code()
        write_json(self.folder.result, result)
        return result

    def _record_code(self) -> None:
        plan, recipe, weights = self.plan, self.recipe, self.folder.weights
        students = [name for name in ("student", "baseline") if weights(name).is_file() and recipe.student.users_code()]
        models: dict[str, Network] = {name: plan.student(weights(name)) for name in students}
        for name, teacher in recipe.teachers.items():
            if (
                weights(model := f"teachers/{name}").is_file()
                and teacher.users_code()
                and teacher.component.kind == "frozen"
            ):
                models[model] = plan.teacher(name, weights(model))
        code = [choice.users_code() for choice in (recipe.data, recipe.task, recipe.student)]
        loaded = {f"teachers/{name}": teacher for name, teacher in recipe.teachers.items() if not teacher.is_trained}
        record_code(self.folder, fingerprint(code), models, loaded)

    def _deploy_missing(self, result: dict[str, Any]) -> None:
        """One deployer's failure is recorded, and does not stop the others."""
        plan, folder = self.plan, self.folder
        entries = {entry["path"]: entry for entry in result["deploy"]}
        errors, subject = [], None
        for name, choice in numbered(self.recipe.deploy).items():
            if (path := f"deploy/{name}") in entries and (folder.path / path).is_dir():
                continue
            with self._stage("deploy"):
                try:
                    subject = subject or Subject.of(plan.student(folder.weights("student")), plan.task, plan.data)
                    entries[path] = deploy(choice, subject, folder.path, path)
                except KdkitError as error:
                    errors.append(str(error))
                    entries[path] = {"use": choice.name, "path": path, "ran": False, "error": str(error)}
                    entries[path]["options"] = choice.resolved()
            result["deploy"], result["seconds"]["deploy"] = list(entries.values()), round(self.seconds["deploy"], 2)
            write_json(folder.result, result)
        if errors:
            advice = (
                f"The student and its scores are saved; `kdkit deploy {folder.path} --to NAME` tries other options."
            )
            raise KdkitError("\n".join([*errors, advice]))

    def _prepare_teachers(self) -> jobs.TeacherWeights:
        weights: jobs.TeacherWeights = {}
        # Those that need no training first: a bad checkpoint should not wait for the others.
        names = self.plan.teachers_of_kind("frozen", "lookup")
        for name in sorted(names, key=lambda name: self.recipe.teachers[name].slot.train is not None):
            weights[name] = None
            if reason := self.plan.profiles[name].why_features_only:
                say(f"Teacher {name} gives features only: {reason}.")
            if self.recipe.teachers[name].slot.train:
                trained = self._train(f"teachers/{name}", jobs.teacher_job(self.plan, name))
                weights[name] = trained.weights()  # in the store, which helpers can see too
                self.teachers[name]["epoch"] = trained.outcome["epoch"]
            self.teachers[name] |= assess_frozen(
                self.plan, name, weights[name], self.folder.answers(f"teachers/{name}")
            )
        return weights

    def _distil(self, weights: jobs.TeacherWeights, views: int | None) -> dict[str, Any]:
        job = jobs.student_job(self.plan, weights, views)

        def make_trainer() -> Trainer:
            with self._stage("teacher_outputs"):
                return job.make_trainer()

        entry, trained = self._student_entry("student", replace(job, make_trainer=make_trainer))
        self.seconds["distill"] -= self.seconds["teacher_outputs"]
        peers = self.plan.teachers_of_kind("trainable") if job.teacher_names else []
        for position, name in enumerate(peers, 1):
            copy_file(trained.weights(position), self.folder.weights(f"teachers/{name}"))
            peer: Network = self.plan.teacher(name, trained.weights(position))
            if isinstance(peer, Teacher) and peer.kind == "trainable":
                peer = Joined(self.plan.student(trained.weights()), peer)
            peer = peer.to(self.plan.hardware.device).eval()
            self.teachers[name] |= assess_peer(self.plan, name, peer, self.folder.answers(f"teachers/{name}"))
        return entry

    def _student_entry(self, model: str, job: Job) -> tuple[dict[str, Any], Trained]:
        plan, trained = self.plan, self._train(model, job)
        with plan.crew.together(plan, job.devices, "score_student", trained.weights(), job.label):
            exam, scores = score_student(plan, trained.weights(), job.label)
        write_arrays(self.folder.answers(model), exam.kept_answers())
        write_arrays(self.folder.answers(SAMPLES), exam.kept_samples())
        epoch, history = trained.outcome["epoch"], trained.history(job.teacher_names)
        losses = {name.removeprefix("loss."): value for name, value in history[epoch - 1].items() if "loss." in name}
        about = {"use": self.recipe.student.name, **plan.profiles[STUDENT].size, "epoch": epoch, "losses": losses}
        about["processes"] = trained.outcome["processes"]
        return about | scores, trained

    def _train(self, model: str, job: Job) -> Trained:
        def log(record: dict[str, float]) -> None:
            self.folder.log({"model": model, **record})
            if board:
                board.log(record)
            self._announce("epoch", {"model": model, **record})

        with closing(TensorBoard(self.folder, model)) if self.recipe.run.tensorboard else nullcontext() as board:
            trained = obtain_trained(self.plan, job, log)
        copy_file(trained.weights(), self.folder.weights(model))
        return trained

    def _open_folder(self, views: int | None) -> None:
        folder, data, hardware = self.folder, self.plan.data, self.plan.hardware
        about = {"views": views, "data": asdict(data.spec), "fitted": data.source.fitted_options()}
        write_json(folder.record, {"format": FORMAT, "parts": self.parts, **about})
        write_text(folder.recipe, self.recipe.to_yaml())
        read_document(folder.recipe)  # one that is too large to read back is refused before any training
        write_text(folder.metrics, "")  # each training replays the epochs that it has behind it
        store_splits(folder, data.source.samples, data.rows, self.plan.lineage.seen)
        counts = ", ".join(f"{len(rows)} {split}" for split, rows in data.rows.items())
        say(f"Run {self.folder.path}, on {hardware.device.type}")
        if hardware.device.type != "cpu":
            warn_once("kdkit's own tests have run on CPUs only; its GPU code has met no real GPU.")
        say(f"{'Synthetic data' if data.source.synthetic else 'Data'}: {len(data.spec.classes)} classes; {counts}")
        self._announce("run_started", {"name": self.recipe.run.name})

    @contextmanager
    def _stage(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started
        self._announce("stage_finished", {"stage": stage, "seconds": self.seconds[stage]})

    def _announce(self, kind: str, values: dict[str, Any]) -> None:
        self.recipe.registry.announce(Event(kind, self.folder.path, values))
