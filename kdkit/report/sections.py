"""The sections that every run's page has."""

from collections.abc import Iterator
from typing import Any

from kdkit.report.diagnosis import weighted_terms
from kdkit.report.parts import Chart, Grid, Section
from kdkit.report.record import RunRecord

_ROLES = {"student": "student", "baseline": "student alone"}


def _role(model: str) -> str:
    return _ROLES.get(model) or model.replace("teachers/", "teacher ")


def answer(run: RunRecord) -> Section:
    data = run.result["data"]
    splits = [split for split in ("val", "test") if split in run.result["student"]]
    timed = [bundle for bundle in run.result["deploy"] if bundle["ran"]]
    latency = {
        bundle.get("model", "student"): f"{bundle['latency_ms']:.3f} ms, {bundle['use']}" for bundle in timed[::-1]
    }
    rows = [
        [
            _role(name),
            model["use"],
            model["parameters"],
            model["flops"] or None,
            *(run.score(name, s) for s in splits),
            latency.get(name),
        ]
        for name, model in run.models.items()
    ]
    columns = ["model", "use", "parameters", "FLOPs", *(f"{split} {run.metric}" for split in splits), "latency"]
    counts = "{train:,} train, {val:,} val and {test:,} test samples".format(**data)
    about = f"{'SYNTHETIC data' if data['synthetic'] else 'Data'}: {counts}. Seed {run.result['seed']}."
    copies = (
        [f"Not scored, being copies of training samples: {len(left)}."] if (left := data["duplicates_left_out"]) else []
    )
    return Section("", [" ".join([about, *copies, *data["caveats"]])], [Grid("", columns, rows)])


def findings(run: RunRecord) -> Iterator[Section]:
    if found := run.result["diagnosis"]:
        rows = [[f["symptom"], f["evidence"], f["key"], f["advice"]] for f in found]
        yield Section("Diagnosis", figures=[Grid("", ["symptom", "evidence", "recipe key", "what to do"], rows)])


def training(run: RunRecord) -> Section:
    def curve(model: str, key: str) -> list[tuple[float, float]]:
        return [(record["epoch"], record[key]) for record in run.history(model) if key in record]

    scores = {_role(model): points for model in run.models if (points := curve(model, f"val.{run.metric}"))}
    charts = [
        Chart("Loss terms, weighted", "epoch", weighted_terms(run), log=True),
        Chart(f"Validation {run.metric}", "epoch", scores),
    ]
    shares: dict[str, dict[str, Any]] = {}
    for key in run.history()[0]:
        strategy, is_share, teacher = key.partition(".share/")
        if is_share:
            shares.setdefault(strategy, {})[teacher] = curve("student", key)
    for strategy, series in shares.items():
        charts.append(Chart(f"Each teacher's share in {strategy}", "epoch", series))
        masked = [(epoch, 1 - passed / len(series)) for epoch, passed in curve("student", f"{strategy}.unmasked")]
        if any(rate > 1e-6 for _, rate in masked):
            charts.append(Chart(f"Share of teachers' answers masked in {strategy}", "epoch", {"masked": masked}))
    return Section("Training", figures=charts)


def robustness(run: RunRecord) -> Iterator[Section]:
    charts = [
        Chart(
            name.capitalize(),
            found["unit"],
            {_role(m): list(zip(found["levels"], s, strict=True)) for m, s in found["scores"].items()},
        )
        for name, found in run.result.get("robustness", {}).items()
    ]
    if charts:
        yield Section(
            "Robustness", [f"{run.metric} on {run.split} data, disturbed in the same way for every model."], charts
        )


def deployments(run: RunRecord) -> Iterator[Section]:
    def row(bundle: dict[str, Any]) -> list[object]:
        where = bundle.get("ran_on", "here" if bundle["ran"] else "simulated" if bundle.get("simulated") else "not run")
        figures = (bundle.get(key) for key in ("agreement", "change", "latency_ms", "bytes"))
        return [bundle["path"], bundle.get("precision"), "failed" if "error" in bundle else where, *figures]

    if bundles := run.result["deploy"]:
        notes = dict.fromkeys(
            note for bundle in bundles for note in [*bundle.get("notes", []), bundle.get("error")] if note
        )
        columns = ["bundle", "precision", "ran", "agreement", "score change", "latency, ms", "bytes"]
        yield Section("Deployments", list(notes), [Grid("", columns, list(map(row, bundles)))])
