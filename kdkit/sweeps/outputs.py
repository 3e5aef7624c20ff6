"""A sweep's one table, for a terminal, a spreadsheet and a browser."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kdkit.files import write_text
from kdkit.report.page import write_page
from kdkit.report.parts import Chart, Grid, Section


def conclusion(table: dict[str, Any]) -> str:
    if not table["variants"]:
        return "No variant finished."
    if not (budget := table.get("budget")):
        return f"On validation data, the best variant is: {table['winner']}."
    limits = ", ".join(f"{key} {limit:,}" for key, limit in budget["limits"].items())
    if budget["variant"] is None:
        return f"No variant was found to fit {limits or 'the deployer'}."
    best = f"the best on validation data is: {budget['variant']}"
    return f"Within {limits or 'any size'}, {best}. Its bundle is {budget['bundle']}"


def remarks(table: dict[str, Any]) -> list[str]:
    failures = [f"{failure['trial']} failed: {failure['error']}" for failure in table["failed"]]
    if not table["variants"]:
        return failures
    against = f"the variant {table['baseline']}" if table["baseline"] else "each variant's own student alone"
    about = ["SYNTHETIC data."] * table["synthetic"] + ["Mean and deviation over seeds."]
    if overs := [row["difference"]["over"] for row in table["variants"] if "difference" in row]:
        common = " and ".join(what for what in overs[0] if all(what in over for over in overs))
        about.append(f"The difference is from {against}, on {table['split']} data.")
        about += [f"Its 95% interval is over {common}."] * bool(common)
    verdicts = [f"{row['variant']}: {row['verdict']}" for row in table["variants"] if "verdict" in row]
    return [" ".join(about), *verdicts, *_teachers(table["variants"]), *table["caveats"], *failures]


def _teachers(rows: list[dict[str, Any]]) -> Iterator[str]:
    taught: dict[str, list[str]] = {}
    for row in rows:
        if scores := ", ".join(f"{name} {score:.4f}" for name, score in row["teachers"].items()):
            taught.setdefault(scores, []).append(row["variant"])
    for scores, variants in taught.items():
        yield f"Teachers{' of ' + '; '.join(variants) if len(taught) > 1 else ''}: {scores}."


def as_grid(table: dict[str, Any]) -> Grid:
    splits, budget = list(dict.fromkeys(["val", table["split"]])), "budget" in table

    def cells(row: dict[str, Any]) -> list[object]:
        scores = [f"{row[s]['mean']:.4f}" + ("" if row[s]["sd"] is None else f" ± {row[s]['sd']:.4f}") for s in splits]
        difference = row.get("difference", {})
        interval = "{:+.4f} to {:+.4f}".format(*difference["interval"]) if difference.get("interval") else None
        measured = [row.get("latency_ms"), row.get("megabytes"), "yes" if row["fits"] else "no"] if budget else []
        gain = f"{difference['mean']:+.4f}" if difference else None
        return [row["variant"], len(row["val"]["seeds"]), row["parameters"], *scores, gain, interval, *measured]

    columns = [
        "variant",
        "seeds",
        "parameters",
        *(f"{split} {table['metric']}" for split in splits),
        "difference",
        "95% interval",
    ]
    return Grid("", [*columns, *["latency, ms", "MB", "fits"] * budget], list(map(cells, table["variants"])))


def write_csv(path: Path, table: dict[str, Any]) -> None:
    rows = []
    for row in table["variants"]:
        difference = row.get("difference", {})
        flat = {"variant": _as_text(row["variant"]), "seeds": len(row["val"]["seeds"]), "parameters": row["parameters"]}
        flat |= {f"{split}_{key}": row[split][key] for split in ("val", table["split"]) for key in ("mean", "sd")}
        flat |= dict(
            zip(
                ("difference", "low", "high"),
                (difference.get("mean"), *(difference.get("interval") or ())),
                strict=False,
            )
        )
        rows.append(
            flat | row["robustness"] | {key: row[key] for key in ("latency_ms", "megabytes", "fits") if key in row}
        )
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())


def _as_text(name: str) -> str:
    """A spreadsheet would take these for the start of a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def write_sweep_page(path: Path, table: dict[str, Any]) -> None:
    sections, rows = [Section("", remarks(table), [as_grid(table)] if table["variants"] else [])], table["variants"]
    if timed := {row["variant"]: [(row["latency_ms"], row["val"]["mean"])] for row in rows if row.get("latency_ms")}:
        where = f"latency in {table['budget']['deploy']} on {table['budget']['host'] or 'this machine'}, ms"
        sections.append(
            Section("Accuracy against latency", figures=[Chart(f"Validation {table['metric']}", where, timed)])
        )
    if levels := list(dict.fromkeys(level for row in rows for level in row["robustness"])):
        scores = [[level, *(row["robustness"].get(level) for row in rows)] for level in levels]
        sections.append(
            Section("Robustness", figures=[Grid(table["metric"], ["", *(row["variant"] for row in rows)], scores)])
        )
    write_page(path, table["name"], conclusion(table), sections)
