"""What goes wrong with MAG-KD's mask and gate."""

from collections.abc import Iterator
from statistics import mean

import kdkit

NEVER_FIRES_BELOW, ALWAYS_FIRES_ABOVE = 0.01, 0.7  # the share of answers that are masked
COLLAPSED_FROM_SHARE = 0.9
FEWEST_PARAMETERS_FOR_A_GATE = 100_000  # the paper's advice


def diagnoses(run: kdkit.RunRecord) -> Iterator[kdkit.Finding]:
    history = run.history()
    for kind, use in (("logits", "mag"), ("features", "gated")):
        for position, block in enumerate(blocks := run.recipe[kind]):
            if block["use"] != use:
                continue
            key, logged = f"{kind}.{position}" if len(blocks) > 1 else kind, f"{kind}.{use}"
            shares = {
                name.partition("/")[2]: share
                for name, share in history[-1].items()
                if name.startswith(f"{logged}.share/")
            }
            masked = 1 - mean(record[f"{logged}.unmasked"] for record in history) / len(shares)
            evidence = f"it switches off {masked:.1%} of the teachers' answers"
            if block["mask"] == "hard" and masked < NEVER_FIRES_BELOW:
                yield kdkit.Finding(
                    "The mask hardly ever fires",
                    evidence,
                    "data.augment",
                    "make the views harder, or use `aver`, which then does the same",
                )
            if block["mask"] != "none" and masked > ALWAYS_FIRES_ABOVE:
                yield kdkit.Finding(
                    "The mask nearly always fires",
                    evidence,
                    f"{key}.mask",
                    "set it to `none`, make the views milder, or use better teachers",
                )
            if len(shares) > 1 and shares[top := max(shares, key=lambda name: shares[name])] >= COLLAPSED_FROM_SHARE:
                yield kdkit.Finding(
                    "The gate has collapsed",
                    f"{top} ends with {shares[top]:.0%} of the weight",
                    f"{key}.gate_regulariser",
                    "raise it",
                )
            if (parameters := run.result["student"]["parameters"]) < FEWEST_PARAMETERS_FOR_A_GATE:
                evidence = f"the gate reads the features of a student of {parameters:,} parameters"
                yield kdkit.Finding(
                    "The student may be too small for a gate",
                    evidence,
                    f"{key}.use",
                    "compare with a strategy that has none, such as `aver`",
                )
            break
