"""A bundle's commands. `run.py` and kdkit's own command line both end up here."""

import argparse
import itertools
import json
import os
import sys
import warnings
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence

from .doctor import doctor
from .manifest import BundleError, read_manifest
from .older_bundles import current_message

WITH_HELP = "More about each sample, such as boxes=[[10,20,80,200]] or aspect=1.78; may be repeated."
DRAW_HELP = "Also draw the predictions, into this folder."
STREAM_HELP = {
    "source": "A camera's number, a video, a keypoint file, or - for JSON lines on standard input.",
    "mirror": "The pictures are mirror images.",
    "estimator": "file.py:Class or module:Class, which finds keypoints in place of MediaPipe's model. "
    "Or mediapipe-with-metrics, which reports usage to Google.",
    "threshold": "The confidence below which a gesture is unknown; by default the bundle's own.",
    "fps": "The rate of frames that have no times.",
    "live": "Drop old lines of standard input rather than fall behind.",
    "subtitles": "Also write a new .srt or .vtt file.",
    "video": "Also write a new .mp4 file, with the skeleton and the glosses drawn in.",
}

# The other modules need NumPy, and are imported late so that `doctor` works where it does not.


def run_doctor(folder: str, as_json: bool) -> int:
    def lines(report: Dict[str, Any]) -> Iterator[str]:
        for finding in report["findings"]:
            yield "{:8}{what}: {found}".format("ok" if finding["ok"] else "MISSING", **finding)
            for fix in finding.get("fix", "").splitlines():
                yield "          " + fix
        yield from report["notes"]

    return _show(doctor(folder), lines, as_json)


def run_check(folder: str, as_json: bool) -> int:
    from .predictor import Predictor
    from .samples import check

    def lines(report: Dict[str, Any]) -> Iterator[str]:
        yield report["backend"]
        yield "{}: {samples} samples, largest error {error:.2g} of {tolerance:.2g} allowed".format(
            "OK" if report["ok"] else "FAILED, the outputs differ from PyTorch's", **report
        )
        if not report["ok"] and report["precision"] != "fp32":
            yield "Deploy again with precision=fp32 to see whether {} is the cause.".format(report["precision"])

    return _show(check(Predictor(folder)), lines, as_json)


def run_predict(
    folder: str,
    files: Sequence[str],
    as_json: bool,
    extras: Sequence[str] = (),
    draw: Optional[str] = None,
    estimator: Optional[str] = None,
    mirror: bool = False,
) -> int:
    """A bad file is named, and does not stop the others."""
    from .predictor import Predictor

    predictor, results, faults = Predictor(folder), [], []
    added = _parse_extras(extras, predictor)
    if (estimator or mirror) and not hasattr(predictor.preparer, "follow"):
        raise BundleError("--estimator and --mirror: this bundle reads no videos")
    added.update((key, value) for key, value in (("estimator", estimator), ("mirror", mirror)) if value)
    _print_warnings_plainly()
    if draw and not hasattr(predictor.decoder, "draw"):
        raise BundleError("--draw: this bundle's task has nothing to draw")
    for file in files:
        try:
            samples = predictor.read(file)
        except BundleError as error:
            faults.append(str(error))
            continue
        for name, raw in samples:
            if added:
                raw = dict(raw if isinstance(raw, dict) else {predictor.preparer.main_key: raw}, **added)
            try:
                results.append({"sample": name, "prediction": predictor.predict(raw)})
            except BundleError as error:
                faults.append("{}: {}".format(name, error))
                continue
            if draw:
                results[-1]["drawing"] = _save_drawing(predictor.decoder.draw(raw, _listed(results[-1])), draw, name)
    describe = getattr(predictor.decoder, "describe", str)
    _show(results, lambda _: ("{}\t{}".format(r["sample"], describe(p)) for r in results for p in _listed(r)), as_json)
    if faults:
        raise BundleError("\n".join(faults))
    return 0


def _listed(result: Dict[str, Any]) -> List[Any]:
    return result["prediction"] if isinstance(result["prediction"], list) else [result["prediction"]]


def _parse_extras(extras: Sequence[str], predictor: Any) -> Dict[str, Any]:
    if extras and not hasattr(predictor.preparer, "main_key"):
        raise BundleError("--with: this bundle's samples take nothing more")
    try:
        return {key: json.loads(text) for key, _, text in (extra.partition("=") for extra in extras)}
    except ValueError:
        raise BundleError("--with takes KEY=VALUE with a JSON value, such as boxes=[[10,20,80,200]]") from None


def _save_drawing(picture: Any, folder: str, name: str) -> str:
    """Never over another file, which could be the very image that was read."""
    os.makedirs(folder, exist_ok=True)
    stem = os.path.join(folder, os.path.splitext(os.path.basename(name))[0])
    paths = ("{}{}.png".format(stem, "-{}".format(number) if number > 1 else "") for number in itertools.count(1))
    path = next(path for path in paths if not os.path.exists(path))
    picture.save(path)
    return path


def run_stream(folder: str, source: str, as_json: bool, extras: Sequence[str] = (), **options: Any) -> int:
    from .predictor import Predictor

    def line(event: Dict[str, Any]) -> str:
        confidence = "" if event["confidence"] is None else " ({confidence:.0%})".format(**event)
        return "{start:.2f}\t{end:.2f}\t{label}".format(**event) + confidence

    predictor = Predictor(folder)
    if not hasattr(predictor.preparer, "follow"):
        raise BundleError("{} cannot stream: that takes a bundle for keypoints".format(folder))
    options["description"] = _parse_extras(extras, predictor)
    _print_warnings_plainly()
    try:
        totals = predictor.preparer.follow(
            predictor, source, lambda event: _print(json.dumps(event) if as_json else line(event)), **options
        )
    except (ValueError, ImportError) as error:
        raise BundleError(
            "{}: {}".format("standard input" if source == "-" else source, current_message(error))
        ) from error
    print("{frames} frames in {seconds:.1f} s, and {dropped} dropped".format(**totals), file=sys.stderr)
    return 0


def _print_warnings_plainly() -> None:
    warnings.formatwarning = lambda message, *_, **__: "warning: {}\n".format(message)


def run_bench(folder: str, seconds: float, minutes: Optional[float], as_json: bool) -> int:
    from .bench import STAGES, bench
    from .predictor import Predictor

    def sensors(values: Dict[str, Any]) -> str:
        units = [("watts", "W"), ("fps_per_watt", "FPS/W"), ("temperature_c", "C")]
        units += [("memory_mb", "MB of memory"), ("swap_mb", "MB of swap")]
        return "".join(", {:.1f} {}".format(values[key], unit) for key, unit in units if values.get(key) is not None)

    def lines(report: Dict[str, Any]) -> Iterator[str]:
        yield report["backend"]
        for stage in STAGES:
            yield "{:12} median {median_ms:8.3f} ms   p99 {p99_ms:8.3f} ms".format(stage, **report[stage])
        yield "{:.1f} FPS{}".format(report["fps"], sensors(report))
        yield "Power mode: {}".format(report["power_mode"] or "unknown")
        if report["watts"] is None:
            yield "Power: unknown (no reading from tegrastats)"
        for window in report.get("windows", []):
            yield "  to {until_seconds:7.1f} s: {fps:.1f} FPS".format(**window) + sensors(window)
        if "throttled" in report:
            yield "THROTTLED: it ended more than 10% slower than it began." if report["throttled"] else "No throttling."

    duration = seconds if minutes is None else 60 * minutes
    if not 0 < duration < float("inf"):
        raise BundleError("the time to run for must be a positive number")
    return _show(bench(Predictor(folder), duration, soak=minutes is not None), lines, as_json)


def _show(report: Any, lines: Callable[[Any], Iterator[str]], as_json: bool) -> int:
    text = json.dumps(report, indent=2, default=lambda array: array.tolist()) if as_json else "\n".join(lines(report))
    _print(text)
    return 0 if not isinstance(report, dict) or report.get("ok", True) else 1


def _print(text: str) -> None:
    # Python 3.6 over ssh often has an ASCII terminal, and class names need not be ASCII.
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def main(folder: str, arguments: List[str]) -> int:
    parser = argparse.ArgumentParser(prog="python3 run.py", description="With no command, runs `check`.")
    commands = parser.add_subparsers()

    def command(name: str, function: Callable[..., int], summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.add_argument("--json", action="store_true", dest="as_json", help="print JSON")
        added.set_defaults(function=function)
        return added

    command("doctor", run_doctor, "what this machine lacks, and the commands that install it")
    command("check", run_check, "compare this machine's outputs with PyTorch's")
    predict = command("predict", run_predict, "predict for the samples in files")
    predict.add_argument("files", nargs="+")
    predict.add_argument("--draw", metavar="FOLDER", help=DRAW_HELP)
    stream = command("stream", run_stream, "glosses from a camera, a video or keypoints, as they are signed")
    stream.add_argument("source", help=STREAM_HELP["source"])
    stream.add_argument("--live", action="store_true", help=STREAM_HELP["live"])
    for name, kind in (("threshold", float), ("fps", float), ("subtitles", str), ("video", str)):
        stream.add_argument("--" + name, type=kind, help=STREAM_HELP[name])
    for reader in (predict, stream):
        reader.add_argument("--with", action="append", default=[], dest="extras", metavar="KEY=JSON", help=WITH_HELP)
        reader.add_argument("--estimator", help=STREAM_HELP["estimator"])
        reader.add_argument("--mirror", action="store_true", help=STREAM_HELP["mirror"])
    timing = command("bench", run_bench, "latency, FPS and, on a Jetson, power and temperature")
    timing.add_argument("--seconds", type=float, default=3.0, help="how long to time for")
    timing.add_argument("--minutes", type=float, help="a soak test of this length, which shows throttling")
    options = vars(parser.parse_args(arguments or ["check"]))
    try:
        read_manifest(folder)  # before any more of the bundle's code is imported
        return int(options.pop("function")(folder, **options))
    except (BundleError, ImportError, OSError) as error:
        advice = "; try `python3 run.py doctor`" if isinstance(error, ImportError) else ""
        print("error: {}{}".format(error, advice), file=sys.stderr)
        return 2
