"""`kdkit data inspect`, `pack` and `join`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import typer
from typer import Argument, Option

import kdkit
from kdkit_skeleton import report
from kdkit_skeleton.clips import is_packed, read_packed
from kdkit_skeleton.continuous.joining import join_signs
from kdkit_skeleton.drawing import draw_clips
from kdkit_skeleton.keypoints import Keypoints
from kdkit_skeleton.layouts import Layout, LayoutOption, fitting_layout, resolve_layout
from kdkit_skeleton.reading.packing import pack as pack_clips
from kdkit_skeleton.reading.videos import Extraction

data = typer.Typer(
    name="data", help="Look at keypoint data, or convert it once.", no_args_is_help=True, rich_markup_mode=None
)

DataPath = Annotated[Path, Argument(metavar="PATH", help="As a recipe's data.path.")]
Keys = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="A recipe's data keys, such as aspect=1.78.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, with every list in full.")]


class _Options(Keypoints.Options):
    layout: LayoutOption | None = None  # type: ignore[assignment]


def _parsed(path: Path, keys: list[str] | None, *also_idle: str) -> tuple[_Options, Layout | None]:
    options = kdkit.parse_options(_Options, {"path": str(path)}, [key.removeprefix("data.") for key in keys or []])
    if idle := [key for key in ("frames", "augment", *also_idle) if key in options.model_fields_set]:
        raise kdkit.KdkitError(f"`{idle[0]}` is for a run, and has no effect on this command")
    return options, options.layout and resolve_layout(options.layout)


@data.command()
def inspect(
    path: DataPath,
    keys: Keys = None,
    draw: Annotated[Path | None, Option(help="The animation's file; by default a new clips.gif.")] = None,
    as_json: Json = False,
) -> None:
    """Say what was recognised and what could mislead, and draw some clips."""
    options, layout = _parsed(path, keys)
    with report.read_for_a_look(options.model_copy(update={"skip_bad": True}), layout, options.dimensions) as (
        clips,
        found,
    ):
        fitting = "your own" if layout else fitting_layout(clips.joints)
        layout = layout or (resolve_layout(fitting) if fitting else None)
        names = (Path(f"clips{f'-{number}' if number > 1 else ''}.gif") for number in range(1, 10_000))
        draw_clips(clips, layout, draw := draw or next(name for name in names if not name.exists()))
        found |= report.describe(clips, layout) | {"layout": fitting, "drawing": str(draw)}
        print(
            json.dumps(found, indent=2)
            if as_json
            else "\n".join([*_lines(found), *report.findings(clips, found, options.unlabelled)])
        )


@data.command()
def pack(
    path: DataPath,
    keys: Keys = None,
    out: Annotated[Path, Option(help="The file to write.")] = Path("clips.npz"),
    estimator: Annotated[
        str | None, Option(help="For videos: file.py:Class. Or mediapipe-with-metrics, which reports usage to Google.")
    ] = None,
    mirror: Annotated[bool, Option("--mirror", help="The videos are mirror images.")] = False,
    jobs: Annotated[int | None, Option(min=1, help="Videos at once; by default one for each core.")] = None,
    as_json: Json = False,
) -> None:
    """Convert clips or videos, and their labels, to one file, which is memory-mapped when it is read."""
    options, layout = _parsed(path, keys, "unlabelled")
    _require_new(out)
    if path.resolve() in out.resolve().parents:
        raise kdkit.KdkitError(f"--out must lie outside {path}, or it would be read as more of its clips")
    joints, found = layout.joints if layout else [], {}
    with kdkit.replacing(out) as scratch, scratch.open("wb") as file:
        if is_packed(options.path):
            read_packed(options.path, options).save(file)
        else:
            hints, extraction = options.hints(joints, options.dimensions), Extraction(estimator, mirror, jobs)
            found = pack_clips(options, hints, joints, file, out.parent, extraction)
        if (estimator or mirror) and "video" not in found.get("formats", ()):
            raise kdkit.KdkitError(f"--estimator and --mirror are for videos, and {path} has keypoints")
    clips = read_packed(out)
    found |= {"out": str(out), "clips": len(clips.ids), "classes": len(clips.classes)}
    found["clips_without_label"] = clips.ids[clips.labels < 0].tolist()
    summary = "Wrote {clips} clips of {classes} classes to {out}".format(**found)
    print(
        json.dumps(found, indent=2)
        if as_json
        else "\n".join([*report.findings(clips, found, uses_unlabelled=True), summary])
    )


@data.command()
def join(
    path: DataPath,
    keys: Keys = None,
    out: Annotated[Path, Option(help="The file to write.")] = Path("sentences.npz"),
    uses: Annotated[int, Option(min=1, max=1000, help="How many sentences each clip appears in.")] = 10,
    seed: Annotated[int, Option(min=0, help="As data.seed: it also cuts any missing split.")] = 0,
    as_json: Json = False,
) -> None:
    """Join clips of single signs into synthetic sentences. Each split's sentences have that split's clips alone."""
    _require_new(out)
    sentences = join_signs(
        _parsed(path, keys, "unlabelled")[0].model_dump(mode="json", exclude_unset=True) | {"seed": seed}, uses
    )
    with kdkit.replacing(out) as scratch, scratch.open("wb") as file:
        sentences.save(file)
    counts = Counter(sentences.splits.tolist())
    summary = f"Wrote synthetic sentences to {out}: " + ", ".join(f"{n} {split}" for split, n in counts.items())
    print(json.dumps({"out": str(out), "sentences": counts}, indent=2) if as_json else summary)


def _require_new(out: Path) -> None:
    if out.exists() or out.suffix.lower() != ".npz":
        raise kdkit.KdkitError(f"--out must be a new .npz file, and {out} is not")


def _lines(found: dict[str, Any]) -> Iterator[str]:
    def listed(counts: dict[str, Any]) -> str:
        return ", ".join(f"{name} {count:g}" for name, count in counts.items())

    yield "Recognised: " + ", ".join(f"{form} ({count})" if count else form for form, count in found["formats"].items())
    if found.get("label_files"):
        yield f"Labels from: {kdkit.first_few(found['label_files'])}"
    yield f"Splits: {listed(found['clips'])}"
    layout = f"the layout {found['layout']} fits" if found["layout"] else "no shipped layout fits, so give your own"
    yield f"Joints: {found['joints']}, with {', '.join(found['channels'])}; {layout}"
    if not found["units_are_square"]:
        yield "x and y are fractions of a frame of unknown shape; give `aspect` if other cameras are to be used"
    if sizes := list(found["classes"].values()):
        yield f"Classes: {len(sizes)}, with {min(sizes)} to {max(sizes)} clips each (median {median(sizes):g})"
        listed_in = f", from {kdkit.first_few(found['class_lists'])}" if found.get("class_lists") else ""
        yield f"Their names{listed_in}: {kdkit.first_few(found['classes'], 8)}"
    if untrained := found["classes_without_training_clips"]:
        yield f"Classes with no training clip: {len(untrained)} ({kdkit.first_few(untrained)})"
    yield f"Signers: {listed(found['signers'])}; unknown for {found['clips_of_unknown_signers']} clips"
    if shared := {pair: count for pair, count in found["shared_signers"].items() if count}:
        yield f"Signers shared between splits: {listed(shared)}"
    yield f"Frames: {listed(found['frames'])}"
    worst = sorted(found["missing"].items(), key=lambda pair: -pair[1])
    hands = [(name, share) for name, share in worst if "_hand_" not in name or name.endswith("wrist")]
    yield "Most often missing: " + (", ".join(f"{name} {share:.0%}" for name, share in hands[:5] if share) or "nothing")
    copies = [" = ".join(names) for names in found["duplicates_across_splits"]]
    yield f"Duplicates across splits: {len(copies)}" + (f" ({kdkit.first_few(copies, 3)})" if copies else "")
    if found["unusable"]:
        yield f"Unusable: {kdkit.first_few(f'{name} ({cause})' for name, cause in found['unusable'].items())}"
    yield f"Drawn in {found['drawing']}"
