"""The most accurate student that fits limits of latency and size, as a deployer measures them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kdkit.errors import KdkitError
from kdkit.pipeline.finished import deploy
from kdkit.progress import say
from kdkit.sweeps.definition import Budget, as_overrides


def choose_within_budget(
    budget: Budget, table: dict[str, Any], host: str | None, ssh_options: Sequence[str], python: str
) -> dict[str, Any]:
    """Adds each variant's measurements to its row. They are taken after all training, which would slow them."""
    block = {"use": budget.deploy} if isinstance(budget.deploy, str) else budget.deploy
    options = as_overrides({key: value for key, value in block.items() if key != "use"})
    limits = budget.model_dump(exclude={"deploy"}, exclude_none=True)
    for row in table["variants"]:
        say(f"Measuring {row['variant']}")
        scores = row["val"]["seeds"]
        folds = len(row["runs"]) // len(scores)
        run = row["runs"][scores.index(max(scores)) * folds]  # its best seed, on validation data
        try:
            bundle = deploy(run, block["use"], options, host, ssh_options, python, trust=True)
            if "latency_ms" in limits and not bundle["ran"]:
                raise KdkitError(f"this machine lacks {', '.join(bundle['lacking'])}, so give --host to time it")
        except KdkitError as error:
            table["failed"].append({"trial": f"{row['variant']}, deployed", "error": str(error)})
            row["fits"] = False
            continue
        row |= {
            "latency_ms": bundle["latency_ms"],
            "megabytes": bundle["bytes"] / 1e6,
            "deployed_val": row["val"]["mean"] + (bundle.get("change") or 0),
            "bundle": str(Path(run, bundle["path"])),
        }
        row["fits"] = all(row[key] <= limit for key, limit in limits.items())
    fitting = [row for row in table["variants"] if row["fits"]]
    best: dict[str, Any] = max(fitting, key=lambda row: row["deployed_val"], default={})
    return {
        "limits": limits,
        "deploy": block["use"],
        "host": host,
        "variant": best.get("variant"),
        "bundle": best.get("bundle"),
    }
