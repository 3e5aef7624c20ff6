"""Results as a person reads them."""

import json
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from kdkit.errors import first_few
from kdkit.progress import duration


def show(result: Any, as_json: bool, render: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        render(result)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], words: int = 1) -> None:
    """The first `words` columns are text, and the rest figures."""
    console, table = Console(), Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, header in enumerate(headers):
        table.add_column(Text(header), justify="left" if position < words else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))  # users' names stay text, whatever brackets they hold
    if not console.is_terminal:
        console.width = 200
    console.print(table)
    print()


def _count(number: float) -> str:
    if not number:
        return "-"
    return f"{number / 1e9:.3g} G" if number >= 999.5e6 else f"{number / 1e6:.3g} M"


def _models(result: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    named = {f"teacher {name}": teacher for name, teacher in result["teachers"].items()}
    distilled = "student, distilled" if result.get("distilled") else "student"
    named |= {"student alone": result.get("baseline"), distilled: result["student"]}
    return [(name, model) for name, model in named.items() if model]


def _size(model: dict[str, Any]) -> list[str]:
    return [model["use"], _count(model["parameters"]), _count(model["flops"])]


def print_data(data: dict[str, Any]) -> None:
    kind = "SYNTHETIC data" if data["synthetic"] else "Data"
    print(f"{kind}: {data['classes']} classes; {data['train']} train, {data['val']} val, {data['test']} test")
    if data.get("unlabelled"):
        print(f"Training samples without a label: {data['unlabelled']}")
    if copies := data["duplicates_left_out"]:
        print(f"Not scored, being copies of training samples: {first_few(copies)}")
    for caveat in data["caveats"]:
        print(caveat)
    print()


def print_result(result: dict[str, Any]) -> None:
    metric, splits = result["metric"], [split for split in ("val", "test") if split in result["student"]]
    print()
    print_data(result["data"])
    print_table(
        ["model", "use", "parameters", "FLOPs", *(f"{split} {metric}" for split in splits)],
        (
            [
                name,
                *_size(model),
                *(f"{model[split][metric]:.4f}" if metric in model.get(split, ()) else "-" for split in splits),
            ]
            for name, model in _models(result)
        ),
        words=2,
    )
    losses = ", ".join(f"{term} {value:.3g}" for term, value in result["student"]["losses"].items())
    print(f"The student's loss terms in epoch {result['student']['epoch']}, unweighted: {losses}\n")
    if bundles := [bundle for bundle in result["deploy"] if "error" not in bundle]:
        print_bundles(bundles, Path(result["run"]))
    print_verdict(result)
    print(f"Saved in {result['run']}; see its report.html")


def print_verdict(result: dict[str, Any]) -> None:
    print(result["verdict"])
    for finding in result["diagnosis"]:
        print("  {symptom}: {evidence}. Change `{key}`: {advice}.".format(**finding))
    print()


def print_bundles(bundles: list[dict[str, Any]], run: Path) -> None:
    def row(bundle: dict[str, Any]) -> list[str]:
        measured = bundle["agreement"] is not None
        return [
            bundle["path"],
            bundle["precision"],
            bundle.get("ran_on", "here" if bundle["ran"] else "not run"),
            f"{bundle['agreement']:.2%}" + (" simulated" if bundle.get("simulated") else "") if measured else "-",
            f"{bundle['change']:+.4f}" if bundle.get("change") is not None else "-",
            f"{bundle['latency_ms']:.3f} ms" if bundle["ran"] else "-",
        ]

    print_table(["bundle", "precision", "ran", "agreement", "score change", "latency"], map(row, bundles), words=3)
    for note in dict.fromkeys(note for bundle in bundles for note in bundle["notes"]):
        print(note)
    for bundle in bundles:
        if not bundle["ran"]:
            print(f"{bundle['path']} was not run: this machine lacks {', '.join(bundle['lacking'])}. Next:")
            print(f"  {shlex.join(['kdkit', 'deploy', run.as_posix(), '--to', bundle['path']])} --host USER@BOARD")
            print(f"or copy {run / bundle['path']} to the device and, inside it, run: python3 run.py check\n")


def print_check(report: dict[str, Any]) -> None:
    print_data(report["data"])
    print_table(["model", "use", "parameters", "FLOPs"], ([n, *_size(m)] for n, m in _models(report)), words=2)
    for name, reason in report["features_only"].items():
        print(f"Teacher {name} gives features only: {reason}.\n")
    stages = report["seconds"] | {"total": sum(report["seconds"].values())}
    print_table(["stage", "expected time"], ([stage, duration(seconds)] for stage, seconds in stages.items()))
    stored = f"{report['views']} stored views, at most {decimal(report['store_bytes'])} in the store"
    if report["teachers"]:
        print("Teachers' outputs:", "computed at every step" if report["views"] == "live" else stored)
    print("Device: {device}, {precision}, {threads} threads".format(**report["hardware"]))
    print(f"One batch went through training{''.join(f' and {name}' for name in report['deploy'])}.")


def print_scores(report: dict[str, Any]) -> None:
    for path, one in report.get("sets", {}).items():
        print(path)
        print_scores(one)
    if "sets" in report:
        return
    print_data(report["data"])
    rows = [(model, split, scores) for model, splits in report["scores"].items() for split, scores in splits.items()]
    metrics = list(dict.fromkeys(metric for _, _, scores in rows for metric in scores))
    table = ([m, split, *(f"{scores[k]:.4f}" if k in scores else "-" for k in metrics)] for m, split, scores in rows)
    print_table(["model", "split", *metrics], table, words=2)
    for name, found in report.get("robustness", {}).items():
        print(f"{name.capitalize()}: {report['metric']} by the {found['unit']}")
        curves = ([model, *(f"{score:.4f}" for score in scores)] for model, scores in found["scores"].items())
        print_table(["model", *(f"{level:g}" for level in found["levels"])], curves)
