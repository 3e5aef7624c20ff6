"""Keypoint clips from files."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

import kdkit
from kdkit_skeleton.clips import Clips, is_packed, read_packed
from kdkit_skeleton.continuous import SEQUENCES
from kdkit_skeleton.edge.formats import Hints
from kdkit_skeleton.layouts import fitting_layout
from kdkit_skeleton.reading.options import FileOptions
from kdkit_skeleton.reading.packing import lists_clips, open_tree, pack
from kdkit_skeleton.report import findings, read_for_a_look
from kdkit_skeleton.signs import SignSource
from kdkit_skeleton.source import ClipSource

_SEVERAL_NUMBERS = re.compile(r"\d+( \d+)+")


class FromFiles(ClipSource):
    test_share = 0.15
    _part_order: list[str] | None = None

    class Options(FileOptions, ClipSource.Options):
        unlabelled: bool = False
        """Let the training clips that have no label learn from the teachers, rather than leave them out."""

    def hints(self) -> Hints:
        hints: Hints = self.options.hints(self.layout.joints, self.options.dimensions)
        return hints | {"part_order": self._part_order}

    def read(self, workspace: kdkit.Workspace) -> Clips:
        options, report = self.options, {}
        if is_packed(options.path):
            workspace(self._verify_checksums, "verified")
            clips = read_packed(options.path, options)
        else:
            # A file's name may say which split it is, and a table's clips lie beside it.
            named = [options.labels] if isinstance(options.labels, Path) else options.labels or []
            self.contents = repr([kdkit.split_in_name(file.name) for file in (options.path, *named)])
            if lists_clips(options.path):
                tree, names = open_tree(options.path)
                self.contents += tree.digest(names)
            folder = workspace(self._pack_into, f"packed {self.contents}")
            clips, report = (
                read_packed(folder / "clips.npz", origin=str(options.path)),
                json.loads((folder / "report.json").read_bytes()),
            )
        if not (clips.labels >= 0).any() and workspace.task_kind in ("classes", SEQUENCES):
            raise kdkit.KdkitError(
                f"none of the {len(clips.ids)} clips in {options.path} has a label, such as {clips.ids[0]}. "
                "Put them in a folder for each class, or name a table or WLASL's JSON with data.labels"
            )
        if workspace.task_kind == "classes" and (name := next(filter(_SEVERAL_NUMBERS.fullmatch, clips.classes), None)):
            raise kdkit.KdkitError(
                f"a clip in {options.path} has the label '{name}', which is several numbers. "
                "A list has a clip and one label on each line; remove any other column, such as a count of frames"
            )
        self._part_order = report.get("part_order")
        for line in findings(clips, report, options.unlabelled):
            kdkit.say(line)
        return clips

    def splits(self) -> np.ndarray:
        return np.where((self.clips.labels >= 0) | self.options.unlabelled, self.clips.splits, "none")

    def _verify_checksums(self, _: Path) -> None:
        """It means reading the whole file, so the store remembers that it has been done."""
        kdkit.read_npz(self.options.path)

    def _pack_into(self, folder: Path) -> None:
        with (folder / "clips.npz").open("wb") as file:
            report = pack(self.options, self.hints(), self.layout.joints, file, folder)
        (folder / "report.json").write_text(json.dumps(report), encoding="utf-8")


class Keypoints(FromFiles, SignSource):
    """Labelled keypoint clips: packed, or as estimators and data sets publish them."""

    name = "keypoints"

    class Options(FromFiles.Options, SignSource.Options):
        pass

    @classmethod
    def recipe_for(cls, path: Path) -> dict[str, Any] | None:
        with read_for_a_look(FileOptions(path=path)) as (clips, _):
            if (layout := fitting_layout(clips.joints)) is None or not clips.classes:
                raise kdkit.KdkitError("its clips have no labels, or lack the joints of every shipped layout")
        teacher = {"use": "signconv", "size": "m", "dropout": 0.5, "train": {"epochs": 150, "weight_decay": 0.3}}
        return {
            "data": {"use": "keypoints", "path": path.as_posix(), "layout": layout},
            "teachers": {f"teacher{seed}": teacher | {"seed": seed} for seed in (1, 2, 3)},
            "student": {"use": "signconv", "size": "s"},
            "logits": {"use": "mag"},
            "features": {"use": "static_average"},
            "train": {"epochs": 150},
            "baseline": True,
            "deploy": {"use": "onnxruntime"},
        }
