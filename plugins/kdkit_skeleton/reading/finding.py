"""Sorts a tree's files into clips and everything else, and reads the clips one at a time."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import kdkit
from kdkit_skeleton.edge import formats
from kdkit_skeleton.edge.formats import TABLE_EXTENSIONS, Clip, Hints, arrays, pickles
from kdkit_skeleton.edge.video import is_video
from kdkit_skeleton.reading.account import Account

FILES_PROBED = 15
_SAM_SLR_DATA = re.compile(r"(?P<split>.*?)_?data_(?P<stream>joint|bone|joint_motion|bone_motion)\.npy", re.IGNORECASE)


def clip_files(tree: kdkit.FileTree, names: list[str]) -> list[str]:
    """Those that may hold clips. A table may hold either a clip or labels, so it is looked into."""
    clips, empty = set(), set()
    for name in names:
        if name.lower().endswith(TABLE_EXTENSIONS):
            if formats.holds_a_clip(content := tree.read(name)):
                clips.add(name)
            elif not content:
                empty.add(name)
    kinds = {posixpath.splitext(name)[1] for name in clips}
    clips |= {name for name in empty if posixpath.splitext(name)[1] in kinds}  # a recording that failed
    return [name for name in names if name in clips or name.lower().endswith(formats.CLIP_EXTENSIONS)]


@dataclass
class Finder:
    tree: kdkit.FileTree
    names: list[str]
    hints: Hints
    documents: dict[str, Any] = field(default_factory=dict)
    """JSON files that turned out to hold no clip; they may hold labels."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.account = Account(len(self.names))
        candidates = clip_files(self.tree, self.names)
        taken = set(candidates)
        others = [name for name in self.names if name not in taken and not is_video(name)]
        self.tables = [name for name in others if name.lower().endswith(TABLE_EXTENSIONS)]
        unread = (name for name in others if not name.lower().endswith(TABLE_EXTENSIONS))
        self.account.leave_out("Files in no format that is read", unread)
        self._sam_slr, candidates = self._sort_out_sam_slr(candidates)
        self.units = formats.group_frames(candidates, self.tree.read)
        """Each clip's name, with its one file or its frames' files."""
        self.videos = list(filter(is_video, self.names))
        self.videos_passed_over: list[str] = []
        """Where there are keypoints, which are taken to be theirs."""
        if self.videos and (self._sam_slr or any(map(self.read, list(self.units)[:FILES_PROBED]))):
            self.videos, self.videos_passed_over = [], self.videos
            self.account.leave_out("Videos, not read since there are keypoints", self.videos_passed_over)

    def __len__(self) -> int:
        return len(self.units) + len(self._sam_slr)

    def clips(self, advance: Any) -> Iterator[tuple[str, Clip]]:
        """A faulty one is `{"fault": cause}`."""
        for data, labels in self._sam_slr.items():
            yield from self._sam_slr_clips(data, labels)
            advance()
        for name in self.units:
            yield from self.read(name)
            advance()

    def read(self, name: str) -> list[tuple[str, Clip]]:
        try:
            found = formats.read_group(name, self.units[name], self.tree.read, self.hints)
        except formats.NotAClip as other:
            self.documents[name] = other.value
            return []
        except (ValueError, kdkit.KdkitError) as error:
            found = [(None, {"fault": str(error)})]
        # A file of many clips, such as test.pkl or test/all.pkl, may be named for their split.
        named = next(filter(None, map(kdkit.split_in_name, name.split("/")[::-1][:2])), None)
        return [
            (name or self.tree.path.name, clip) if own is None else (own, clip | {"split": clip.get("split") or named})
            for own, clip in found
        ]

    def _sort_out_sam_slr(self, names: list[str]) -> tuple[dict[str, str], list[str]]:
        """Each split's joint array with its label pickle, and the files that are not SAM-SLR's."""
        streams = {name: found for name in names if (found := _SAM_SLR_DATA.fullmatch(posixpath.basename(name)))}
        if not streams:
            return {}, names
        folders = {posixpath.dirname(name) for name in streams}
        labels = [name for name in names if name.lower().endswith(".pkl") and posixpath.dirname(name) in folders]
        pairs = {}
        for name, found in streams.items():
            if found["stream"].lower() == "joint" and (split := kdkit.split_named(found["split"])):
                own = [
                    n
                    for n in labels
                    if posixpath.dirname(n) == posixpath.dirname(name) and kdkit.split_in_name(n) == split
                ]
                if not own:
                    raise kdkit.KdkitError(
                        f"{self.tree.where(name)} needs its clips' names beside it, in {split}_label.pkl"
                    )
                pairs[name] = min(own, key=lambda n: ("pseudo" in n.lower(), "gt" not in posixpath.basename(n).lower()))
        if not pairs or (
            any("train_val" in name.lower() for name in streams) and "train" not in map(kdkit.split_in_name, pairs)
        ):
            raise kdkit.KdkitError(
                f"{self.tree.path} needs SAM-SLR's train_data_joint.npy. Its train_val files hold the validation set "
                "too, and its bone and motion streams are derived from the joints, so neither is read"
            )
        unread = (name for name in [*streams, *labels] if name not in {*pairs, *pairs.values()})
        self.account.leave_out("Not read, being derived streams or holding the validation set", unread)
        return pairs, [name for name in names if name not in streams and name not in labels]

    def _sam_slr_clips(self, data: str, labels_file: str) -> Iterator[tuple[str, Clip]]:
        try:
            mapped = self.tree.path.is_dir()
            array = np.load(self.tree.path / data, mmap_mode="r") if mapped else arrays.load_npy(self.tree.read(data))
        except (ValueError, EOFError) as error:
            raise kdkit.KdkitError(f"{self.tree.where(data)} is cut short or damaged: {error}") from None
        try:
            names, labels = (list(pickles.unwrapped(part)) for part in pickles.load_data(self.tree.read(labels_file)))
            labels = [int(label) for label in labels]
        except (ValueError, TypeError) as error:
            raise kdkit.KdkitError(
                f"{self.tree.where(labels_file)} is not a pair of names and labels: {error}"
            ) from None
        if not arrays.is_sam_slr(array.shape) or not len(array) == len(names) == len(labels):
            raise kdkit.KdkitError(
                f"{self.tree.where(data)} has the shape {list(array.shape)}, and {labels_file} names {len(names)} "
                f"clips; they need [{len(names)}, 3, frames, 27, 1]"
            )
        if placeholders := "pseudo" in labels_file.lower():
            self.notes.append(f"The labels in {labels_file} are placeholders, so only its clips' names are used.")
        for name, label, sample in zip(names, labels, array, strict=True):
            about = {"split": kdkit.split_in_name(data), "label": None if placeholders else label}
            yield str(name), arrays.attempt(arrays.from_sam_slr, sample) | about
