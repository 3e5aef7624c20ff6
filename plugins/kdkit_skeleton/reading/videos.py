"""Finds the keypoints of many videos at once. Each video's are kept in the store, so the work resumes."""

import hashlib
import inspect
import json
import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import kdkit
from kdkit_skeleton.edge import resample, video
from kdkit_skeleton.edge.formats import Clip

_KEYPOINTS = "keypoints.npz"


@dataclass(frozen=True)
class Extraction:
    estimator: str | None
    mirror: bool
    jobs: int | None

    def clips(self, tree: kdkit.FileTree, names: list[str]) -> Iterator[tuple[str, Clip]]:
        """In order. A faulty one is `{"fault": cause}`."""
        jobs = min(self.jobs or os.process_cpu_count() or 1, len(names))
        # Processes, since an estimator is not safe in threads, and a damaged video can crash its decoder.
        processes = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
        with processes, ThreadPoolExecutor(jobs) as threads, kdkit.track("Finding keypoints", len(names)) as advance:
            try:
                folders = threads.map(partial(self._stored, tree, self._identity(), processes), names)
                for name, folder in zip(names, folders, strict=True):
                    yield name, {"fault": folder} if isinstance(folder, str) else _read(folder)
                    advance()
            except ImportError as error:
                raise kdkit.KdkitError(str(error)) from None
            finally:
                threads.shutdown(cancel_futures=True)

    def _identity(self) -> bytes:
        """What the keypoints depend on besides the video: the estimator's name, code and models, and the extractor."""
        chosen = video.estimator_class(self.estimator)
        methods = [method for base in chosen.__mro__ for method in vars(base).values() if inspect.isfunction(method)]
        named = (self.estimator or "").rpartition(":")[0]
        own = sorted(
            {Path(file) for file in (named, *(m.__code__.co_filename for m in methods)) if os.path.isfile(file)}
        )
        files = [*own, Path(resample.__file__), *sorted(Path(video.__file__).parent.rglob("*.py"))]
        # This also fetches a model that is missing, before any worker could want it.
        models = [kdkit.files_digest({"": file}) for file in getattr(chosen, "model_files", list)()]
        return b"".join(
            [json.dumps([chosen.__name__, chosen.name, self.mirror, models]).encode(), *map(Path.read_bytes, files)]
        )

    def _stored(self, tree: kdkit.FileTree, identity: bytes, processes: Executor, name: str) -> Path | str:
        """Its entry, or why it has none."""
        with tempfile.TemporaryDirectory() as scratch:
            file = tree.path / name if tree.path.is_dir() else Path(scratch, "video" + Path(name).suffix)
            if not tree.path.is_dir():
                file.write_bytes(tree.read(name))
            with file.open("rb") as contents:
                key = hashlib.file_digest(contents, lambda: hashlib.sha256(identity)).hexdigest()[:32]

            def fill(folder: Path) -> None:
                processes.submit(_extract, file, self.estimator, self.mirror, folder).result()

            try:
                return kdkit.Store().obtain("data", key, f"keypoints of {name}", fill)
            except ValueError as error:
                return str(error)
            except BrokenExecutor:
                raise kdkit.KdkitError(
                    f"a process died while {tree.where(name)} was being read. The same command resumes; with "
                    "--jobs 1 it needs less memory, and names the very video"
                ) from None


def _extract(file: Path, estimator: str | None, mirror: bool, folder: Path) -> None:
    clip = video.extract_clip(str(file), estimator, mirror)
    np.savez(folder / _KEYPOINTS, **{key: value for key, value in clip.items() if value is not None})


def _read(folder: Path) -> Clip:
    with np.load(folder / _KEYPOINTS) as saved:
        return {key: saved[key] if key == "keypoints" else saved[key].tolist() for key in saved.files}
