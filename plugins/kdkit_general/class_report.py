"""What the report and the diagnosis say of a classifier's mistakes, and of its teachers'."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

import kdkit

ROWS_SHOWN = 8
CALIBRATION_BINS = 10
FEW_CLASSES, FEWEST_OF_A_CLASS = 10, 5
# Teachers are too alike if the others are wrong on this share of the best one's mistakes, of which it has enough.
ALIKE_FROM_SHARE, FEWEST_MISTAKES = 0.9, 10


def _teachers_answers(run: kdkit.RunRecord, split: str) -> dict[str, np.ndarray]:
    found = {name: run.answers(f"teachers/{name}", split) for name in run.result["teachers"]}
    return {name: answers["class"] for name, answers in found.items() if "class" in answers}


def diagnoses(run: kdkit.RunRecord) -> Iterator[kdkit.Finding]:
    yield from _classes_never_found(run)
    yield from _teachers_too_alike(run)


def _classes_never_found(run: kdkit.RunRecord) -> Iterator[kdkit.Finding]:
    if (said := run.answers("student", "val").get("class")) is None:
        return
    targets = run.samples("val")["target"]
    sizes, hits = np.bincount(targets), np.bincount(targets, said == targets)
    # In a large vocabulary, some class's few samples are all missed by chance.
    missed = np.flatnonzero((hits == 0) & (sizes >= (1 if len(sizes) <= FEW_CLASSES else FEWEST_OF_A_CLASS)))
    if len(missed):
        names = kdkit.first_few(f"{run.classes[number]} (0 of {sizes[number]})" for number in missed)
        balanced = (hits[sizes > 0] / sizes[sizes > 0]).mean()
        evidence = f"on validation data it misses all of {names}, and its balanced accuracy is {balanced:.4f}"
        yield kdkit.Finding("The student never finds some classes", evidence, "data", "add samples of them")


def _teachers_too_alike(run: kdkit.RunRecord) -> Iterator[kdkit.Finding]:
    if len(answers := _teachers_answers(run, "val")) < 2 or not run.result["distilled"]:
        return
    wrong = {name: classes != run.samples("val")["target"] for name, classes in answers.items()}
    best = min(wrong, key=lambda name: wrong[name].sum())
    shared, mistakes = np.all(list(wrong.values()), axis=0).sum(), wrong[best].sum()
    if mistakes >= FEWEST_MISTAKES and shared >= ALIKE_FROM_SHARE * mistakes:
        other = next(name for name in wrong if name != best)
        evidence = f"all are wrong on {shared} of the {mistakes} validation samples that the best, {best}, gets wrong"
        yield kdkit.Finding(
            "The teachers are too alike",
            evidence,
            f"teachers.{other}",
            "give it another architecture or input, or drop it",
        )


def sections(run: kdkit.RunRecord) -> Iterator[kdkit.Section]:
    if "class" not in (student := run.answers("student", run.split)):
        return
    samples = run.samples(run.split)
    if len(answers := _teachers_answers(run, run.split)) > 1:
        right = np.array([classes == samples["target"] for classes in answers.values()])
        text = (
            f"The best teacher is right on {right.mean(1).max():.1%} of {run.split} samples. Some teacher is right on "
            f"{right.any(0).mean():.1%}, the most that choosing among them could give; "
            f"all are on {right.all(0).mean():.1%}."
        )
        rows = [[name, *(float((own == other).mean()) for other in answers.values())] for name, own in answers.items()]
        yield kdkit.Section(
            "The teachers", [text], [kdkit.Grid("How often two give the same answer", ["", *answers], rows)]
        )

    figures = [_worst("classes", np.array(run.classes)[samples["target"]], student["score"])]
    if "group" in samples and (known := samples["group"] != "").any():
        figures.append(_worst(f"{run.result['data']['group_noun']}s", samples["group"][known], student["score"][known]))
    pairs = Counter(
        pair for pair in zip(samples["target"].tolist(), student["class"].tolist(), strict=True) if pair[0] != pair[1]
    )
    confusions = [
        [run.classes[true], run.classes[said], count] for (true, said), count in pairs.most_common(ROWS_SHOWN)
    ]
    if confusions:
        figures.append(kdkit.Grid("Commonest confusions", ["class", "taken for", "times"], confusions))
        yield kdkit.Section("The student's mistakes", figures=figures)
    yield _calibration(run)


def _worst(what: str, names: np.ndarray, hits: np.ndarray) -> kdkit.Grid:
    found, inverse, counts = np.unique(names, return_inverse=True, return_counts=True)
    accuracy = np.bincount(inverse, hits) / counts
    worst = [n for n in np.lexsort((-counts, accuracy))[:ROWS_SHOWN] if accuracy[n] < 1]
    rows = [[str(found[n]), float(accuracy[n]), int(counts[n])] for n in worst]
    return kdkit.Grid(f"Worst {what}", ["", "accuracy", "samples"], rows)


def _calibration(run: kdkit.RunRecord) -> kdkit.Section:
    series: dict[str, list[tuple[float, float]]] = {}
    errors = []
    for model, name in (("student", "student"), ("baseline", "student alone")):
        if answers := run.answers(model, run.split):
            bins = np.minimum(answers["confidence"] * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
            members = [bins == number for number in np.unique(bins)]
            series[name] = [
                (float(answers["confidence"][m].mean()), float(answers["score"][m].mean())) for m in members
            ]
            error = sum(m.mean() * abs(sure - right) for m, (sure, right) in zip(members, series[name], strict=True))
            errors.append(f"{error:.3f} for the {name}")
    chart = kdkit.Chart("Accuracy by confidence", "confidence", series | {"calibrated": [(0, 0), (1, 1)]})
    return kdkit.Section("Calibration", [f"Expected calibration error, in ten bins: {' and '.join(errors)}."], [chart])
