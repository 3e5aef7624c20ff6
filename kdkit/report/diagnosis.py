"""Symptoms that any run can have. A plugin adds those of its own methods, through `kdkit_diagnoses`."""

from collections.abc import Iterator
from statistics import mean

from kdkit.recipe.model import numbered_names
from kdkit.recipe.slots import Ramp, weight_at
from kdkit.report.parts import Finding
from kdkit.report.record import RunRecord

SWAMPS_FROM_SHARE = 0.95


def diagnose(run: RunRecord) -> Iterator[Finding]:
    if not run.result["distilled"]:
        return
    teachers, alone = run.teacher_scores("val"), run.score("baseline", "val")
    frozen = {name: score for name, score in teachers.items() if f"loss.task/{name}" not in run.history()[0]}
    if frozen and alone is not None and max(frozen.values()) < alone:
        best = max(frozen, key=lambda name: frozen[name])
        evidence = f"the best, {best}, scores {frozen[best]:.4f} on validation data, and the student alone {alone:.4f}"
        yield Finding(
            "The teachers are too weak",
            evidence,
            f"teachers.{best}",
            "train it for longer, or use a larger or pretrained model",
        )
    terms = weighted_terms(run)
    # The task's term ends near 0 in any good run, so it is the first half of training that is looked at.
    early = {key: mean(value for _, value in points[: (len(points) + 1) // 2]) for key, points in terms.items()}
    early = {key: value for key, value in early.items() if value > 0}
    if len(early) > 1 and (share := max(early.values()) / sum(early.values())) >= SWAMPS_FROM_SHARE:
        key = max(early, key=lambda key: early[key])
        evidence = f"{key} is {share:.0%} of the weighted loss in the first half of training"
        yield Finding("One loss term swamps the others", evidence, f"{key}.weight", "lower it, or raise the others'")


def weighted_terms(run: RunRecord) -> dict[str, list[tuple[float, float]]]:
    """By each term's place in the resolved recipe: (epoch, its part of the loss)."""
    history, blocks = run.history(), {"task": ("loss.task", run.recipe["task"])}
    for kind in ("logits", "features"):
        listed = run.recipe[kind]
        for position, name in enumerate(numbered_names([block["use"] for block in listed])):
            blocks[f"{kind}.{position}" if len(listed) > 1 else kind] = f"loss.{kind}.{name}", listed[position]
    terms = {}
    for key, (logged, block) in blocks.items():
        weight = Ramp(**block["weight"]) if isinstance(block["weight"], dict) else block["weight"]
        terms[key] = [(r["epoch"], r[logged] * weight_at(weight, (r["epoch"] - 0.5) / len(history))) for r in history]
    return terms
