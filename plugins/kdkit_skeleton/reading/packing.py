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
from kdkit_skeleton.edge.formats import CLIP_EXTENSIONS, TABLE_EXTENSIONS, Clip, Hints, holds_a_clip
from kdkit_skeleton.edge.video import is_video
from kdkit_skeleton.reading.finding import FILES_PROBED, Finder, clip_files
from kdkit_skeleton.reading.labels import Labels
from kdkit_skeleton.reading.matching import Entry, bare_name, match
from kdkit_skeleton.reading.options import FileOptions
from kdkit_skeleton.reading.videos import Extraction
from kdkit_skeleton.reading.writer import Writer

_NOT_LABELS = re.compile(
    "^(readme|licen[cs]e|requirements|source|missing|lengths?|durations?|(num_?)?frames|fps)[.]|pseudo|train_val"
)
_REPLACED = "Not read, since the recipe names other labels or classes"


def lists_clips(path: Path) -> bool:
    """Whether it is a table of labels, rather than one clip's table or anything else."""
    return path.suffix.lower() in TABLE_EXTENSIONS and path.is_file() and not holds_a_clip(path.read_bytes())


def open_tree(path: Path) -> tuple[kdkit.FileTree, list[str]]:
    """The files that `path` stands for. A table stands for the clips in its folder and below."""
    if path.is_dir() or kdkit.is_archive(path):
        return (tree := kdkit.FileTree(path)), tree.names
    tree = kdkit.FileTree(path.parent)
    if lists_clips(path):
        return tree, clip_files(tree, tree.names) or list(filter(is_video, tree.names))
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
    account, labels = finder.account, _label_files(options, finder)
    if usual := _usual_clip(finder):
        third = usual["channels"][2] if len(usual["channels"]) == 3 else None
        finder.hints = hints | {"third": third, "part_order": usual.get("part_order")}
    with tempfile.TemporaryFile(dir=scratch) as frames:
        writer = Writer(frames, needed, options, usual, account)
        with kdkit.track("Reading clips", len(finder)) as advance:
            for name, clip in finder.clips(advance):
                writer.add(name, clip)
        _label_documents(options, finder, labels)
        _refuse_if_videos_were_meant(options, finder.videos_passed_over, writer.entries)
        if extraction and finder.videos:
            if faults := match([Entry(name) for name in finder.videos], labels, [], options).faults:
                raise _unusable(options, faults)  # before the long work
            account.refuse_idle(options, ["joints", "channels", "aspect", "fps", "protocol"])
            for name, clip in extraction.clips(finder.tree, finder.videos):
                writer.add(name, clip)
        matched = match(writer.entries, labels, [*writer.bad, *writer.left_out], options)
        faults = [*([] if options.skip_bad and writer.entries else _grouped(writer.bad)), *matched.faults]
        if faults:
            advice = ["data.skip_bad=true goes on without the clips that cannot be read."] * bool(
                writer.bad and writer.entries
            )
            raise _unusable(options, [*faults, *advice])
        if not writer.entries:
            heading = f"{options.path} has no clips ({', '.join(CLIP_EXTENSIONS)}, .csv)"
            causes = [f"{cause}: {kdkit.first_few(names)}" for cause, names in account.files_left_out.items()]
            raise kdkit.KdkitError("\n  ".join([heading, *causes, *_grouped(writer.left_out), *finder.notes]))
        account.options_used |= matched.options_used
        account.refuse_idle(options)
        np.savez(out, format=FORMAT, **writer.arrays(), labels=matched.numbers, classes=np.array(matched.classes, str))
    return {
        "formats": dict(writer.formats.most_common()),
        "label_files": list(
            dict.fromkeys(row.where.rpartition(":")[0] if row.where[-1].isdigit() else row.where for row in labels.rows)
        ),
        "class_lists": list(labels.class_names),
        "label_rows": len(labels.rows),
        "labels_without_clip": matched.labels_without_clip,
        "clips_left_out": writer.left_out,
        "part_order": finder.hints.get("part_order"),
        **account.report(),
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
    names = list(finder.units) if len(finder) > 1 else []
    spread = names[:: max(1, len(names) // FILES_PROBED)] if finder.tree.reads_in_any_order else names[:FILES_PROBED]
    clips = [clip for name in spread for _, clip in finder.read(name)[:1] if "fault" not in clip]
    forms = [(tuple(clip["joints"]), tuple(clip["channels"])) for clip in clips]
    if not clips:
        return None
    form, count = Counter(forms).most_common(1)[0]
    # An order that few clips show may be chance, and must not settle the others'.
    return clips[forms.index(form)] | ({} if 3 * count >= len(spread) else {"part_order": None})


def _label_files(options: FileOptions, finder: Finder) -> Labels:
    labels, own_table = _no_labels(options), lists_clips(options.path)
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
    _count_named_files([*named, *filter(None, [options.class_names])], finder)
    for name in finder.tables:
        if _is_named(name, options, finder):
            continue
        found = _no_labels(options)
        try:
            if not _NOT_LABELS.search(name.rpartition("/")[2].lower()):
                found.add_table(finder.tree.read(name), finder.tree.where(name))
        except kdkit.KdkitError as error:
            if not named:
                raise kdkit.KdkitError(
                    f"{error}. If it holds no labels, name the files that do with data.labels"
                ) from None
        if not _merge(found, labels, options):
            cause = _REPLACED if found.rows or found.class_names else "Not read as labels"
            finder.account.leave_out(cause, [name])
    if any(row.where[-1].isdigit() for row in labels.rows):  # a table's rows have line numbers
        finder.account.options_used |= {"file_column", "label_column"}
    return labels


def _no_labels(options: FileOptions) -> Labels:
    return Labels(file_column=options.file_column, label_column=options.label_column)


def _count_named_files(paths: list[Path], finder: Finder) -> None:
    """They need not lie among the clips."""
    root, names = finder.tree.path.resolve(), set(finder.names)
    within = [path for path in map(Path.resolve, paths) if path.is_relative_to(root)]
    finder.account.files += len(paths) - sum(path.relative_to(root).as_posix() in names for path in within)


def _is_named(name: str, options: FileOptions, finder: Finder) -> bool:
    """Whether the recipe names this file of the tree, so that it has been read already."""
    named = [*(options.labels if isinstance(options.labels, list) else [options.labels]), options.class_names]
    return (finder.tree.path / name).resolve() in [path.resolve() for path in named if path]


def _label_documents(options: FileOptions, finder: Finder, labels: Labels) -> None:
    for name, value in finder.documents.items():
        if _is_named(name, options, finder):
            continue
        if not (found := Labels()).add_document(value, finder.tree.where(name)):
            finder.account.leave_out("Neither keypoints nor labels in any form that is read", [name])
        elif not _merge(found, labels, options):
            finder.account.leave_out(_REPLACED, [name])
    if len(labels.json_files) > 1:
        raise kdkit.KdkitError(
            f"{kdkit.first_few(labels.json_files)} each label the clips; choose one with data.labels"
        )


def _merge(found: Labels, labels: Labels, options: FileOptions) -> bool:
    """What the user has named takes the place of what is found. False if nothing of this is taken."""
    if takes_rows := not options.labels and options.path.suffix.lower() not in TABLE_EXTENSIONS:
        labels.rows += found.rows
        labels.json_files += found.json_files
        labels.class_order = labels.class_order or found.class_order
    if not options.class_names:
        labels.class_names |= found.class_names
        labels.bare_class_lists |= found.bare_class_lists
    return bool((takes_rows and found.rows) or (found.class_names and not options.class_names))


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise kdkit.KdkitError(f"{path} is not valid JSON: {error}") from None
