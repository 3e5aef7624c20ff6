"""Reads whatever a user has, and writes it as packed clips. Memory holds one clip, and one pass finds every fault."""

import json
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import IO, Any

import numpy as np

import kdkit
from kdkit_skeleton.clips import FORMAT
from kdkit_skeleton.edge.formats import CLIP_EXTENSIONS, Clip, Hints
from kdkit_skeleton.edge.video import is_video
from kdkit_skeleton.reading.finding import FILES_PROBED, TABLE_EXTENSIONS, Finder
from kdkit_skeleton.reading.labels import Labels
from kdkit_skeleton.reading.matching import Entry, bare_name, match
from kdkit_skeleton.reading.options import FileOptions
from kdkit_skeleton.reading.videos import Extraction
from kdkit_skeleton.reading.writer import Writer

_NOT_LABELS = re.compile("^(readme|licen[cs]e|requirements|source|missing)[.]|pseudo|train_val")


def open_tree(path: Path) -> tuple[kdkit.FileTree, list[str]]:
    """The files that `path` stands for. A table stands for the clips in its folder and below."""
    if path.is_dir() or kdkit.is_archive(path):
        return (tree := kdkit.FileTree(path)), tree.names
    tree = kdkit.FileTree(path.parent)
    if path.suffix.lower() in TABLE_EXTENSIONS:
        clips = [name for name in tree.names if name.lower().endswith(CLIP_EXTENSIONS)]
        return tree, clips or list(filter(is_video, tree.names))
    if "data_joint" in path.name:
        raise kdkit.KdkitError(f"{path} is one split's array, without its labels; give the folder that it is in")
    return tree, [path.name]


def pack(
    options: FileOptions,
    hints: Hints,
    needed: list[str],
    out: IO[bytes],
    scratch: Path,
    extraction: Extraction | None = None,
) -> dict[str, Any]:
    """Gives a report of what was found. `needed` are the joints without which a clip is of no use."""
    finder = Finder(*open_tree(options.path), hints)
    if finder.videos and not extraction:
        raise kdkit.KdkitError(f"{options.path} has videos. Find their keypoints once, with `kdkit data pack`")
    labels = _label_files(options, finder)
    if (usual := _usual_clip(finder)) and len(usual["channels"]) == 3:
        finder.hints = hints | {"third": usual["channels"][2]}
    with tempfile.TemporaryFile(dir=scratch) as frames:
        writer = Writer(frames, needed, options, usual)
        with kdkit.track("Reading clips", len(finder)) as advance:
            for name, clip in finder.clips(advance):
                writer.add(name, clip)
        _label_documents(options, finder, labels)
        _refuse_if_videos_were_meant(options, finder.videos_passed_over, writer.entries)
        if extraction and finder.videos:
            if faults := match([Entry(name) for name in finder.videos], labels, [], options).faults:
                raise _unusable(options, faults)  # before the long work
            for name, clip in extraction.clips(finder.tree, finder.videos):
                writer.add(name, clip)
        matched = match(writer.entries, labels, list(writer.bad), options)
        faults = [*([] if options.skip_bad and writer.entries else _grouped(writer.bad)), *matched.faults]
        if faults:
            advice = ["data.skip_bad=true goes on without the clips that cannot be read."] * bool(
                writer.bad and writer.entries
            )
            raise _unusable(options, [*faults, *advice])
        if not writer.entries:
            heading = f"{options.path} has no clips ({', '.join(CLIP_EXTENSIONS)})"
            raise kdkit.KdkitError("\n  ".join([heading, *finder.notes]))
        np.savez(out, format=FORMAT, **writer.arrays(), labels=matched.numbers, classes=np.array(matched.classes, str))
    return {
        "formats": dict(writer.formats.most_common()),
        "label_files": list(
            dict.fromkeys(row.where.rpartition(":")[0] if row.where[-1].isdigit() else row.where for row in labels.rows)
        ),
        "class_lists": list(labels.class_names),
        "labels_without_clip": matched.labels_without_clip,
        "skipped": writer.bad,
        "notes": finder.notes,
    }


def _refuse_if_videos_were_meant(options: FileOptions, videos: list[str], clips: list[Entry]) -> None:
    if 0 < len(clips) < len(videos) and not {bare_name(clip.id) for clip in clips} & set(map(bare_name, videos)):
        raise kdkit.KdkitError(
            f"{options.path} has {len(videos)} videos, and keypoints that are not theirs: "
            f"{kdkit.first_few(clip.id for clip in clips)}. Keep the two in separate folders"
        )


def _unusable(options: FileOptions, faults: list[str]) -> kdkit.KdkitError:
    return kdkit.KdkitError("\n  ".join([f"{options.path} cannot be used as it is:", *faults]))


def _grouped(bad: dict[str, str]) -> list[str]:
    """A cause that thousands share is given once."""
    by_cause: dict[str, list[str]] = {}
    for name, cause in bad.items():
        by_cause.setdefault(cause, []).append(name)
    return [f"{kdkit.first_few(names, 100)}: {cause}" for cause, names in by_cause.items()]


def _usual_clip(finder: Finder) -> Clip | None:
    """One with the commonest joints and channels, so that a stray first file does not set them for all."""
    names = list(finder.units) if len(finder) > 1 and finder.tree.reads_in_any_order else []
    spread = names[:: max(1, len(names) // FILES_PROBED)]
    clips = [clip for name in spread for _, clip in finder.read(name)[:1] if "fault" not in clip]
    forms = [(tuple(clip["joints"]), tuple(clip["channels"])) for clip in clips]
    return clips[forms.index(Counter(forms).most_common(1)[0][0])] if clips else None


def _label_files(options: FileOptions, finder: Finder) -> Labels:
    labels, own_table = Labels(), options.path.suffix.lower() in TABLE_EXTENSIONS and options.path.is_file()
    named = [options.labels] if isinstance(options.labels, Path) else options.labels or [options.path] * own_table
    for path in [*named, *filter(None, [options.class_names])]:
        if "pseudo" in path.name.lower():
            raise kdkit.KdkitError(
                f"{path} holds placeholders, not labels; AUTSL's own test_labels.csv has the real ones"
            )
        if path.suffix.lower() != ".json":
            labels.add_table(path.read_bytes(), path.as_posix(), as_class_names=path == options.class_names)
        elif not labels.add_document(_json(path), path.as_posix(), is_named=True):
            raise kdkit.KdkitError(f"{path} is neither of WLASL's layouts, nor a list of classes")
    for name in finder.tables:
        if _NOT_LABELS.search(name.rpartition("/")[2].lower()):
            finder.notes.append(f"Not read as labels: {name}")
            continue
        found = Labels()
        try:
            if not found.add_table(finder.tree.read(name), finder.tree.where(name)):
                finder.notes.append(f"Not read as labels: {name}")
        except kdkit.KdkitError as error:
            if not named:
                raise kdkit.KdkitError(
                    f"{error}. If it holds no labels, name the files that do with data.labels"
                ) from None
        _merge(found, labels, options)
    return labels


def _label_documents(options: FileOptions, finder: Finder, labels: Labels) -> None:
    for name, value in finder.documents.items():
        if not (found := Labels()).add_document(value, finder.tree.where(name)):
            finder.notes.append(f"Neither keypoints nor labels in any form that is read: {name}")
        _merge(found, labels, options)
    if len(labels.json_files) > 1:
        raise kdkit.KdkitError(
            f"{kdkit.first_few(labels.json_files)} each label the clips; choose one with data.labels"
        )


def _merge(found: Labels, labels: Labels, options: FileOptions) -> None:
    """What the user has named takes the place of what is found."""
    if not options.labels and options.path.suffix.lower() not in TABLE_EXTENSIONS:
        labels.rows += found.rows
        labels.json_files += found.json_files
        labels.class_order = labels.class_order or found.class_order
    if not options.class_names:
        labels.class_names |= found.class_names


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise kdkit.KdkitError(f"{path} is not valid JSON: {error}") from None
