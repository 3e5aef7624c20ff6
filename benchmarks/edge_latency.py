"""The SL-GCN teacher against each student, as bundles, at batch 1 on one thread. Weights are random.

python benchmarks/edge_latency.py
"""

from statistics import median
from typing import Any

from common import AUTSL_SHAPED, save, scratch_folder

import kdkit
from kdkit.deployment.deploy import Subject, deploy
from kdkit.edge.bench import bench
from kdkit.pipeline.plan import Plan
from kdkit.recipe.validation import load_recipe
from kdkit.store.entries import Store

MODELS = {
    "slgcn": {"use": "slgcn"},
    **{f"{use} {size}": {"use": use, "size": size} for use in ("stagcn", "signconv") for size in "ms"},
}
RUNTIMES = ("onnxruntime", "openvino", "ncnn")
ROUNDS = 5


def main() -> None:
    predictors = {}
    with scratch_folder() as folder:
        for model, student in MODELS.items():
            runtimes = RUNTIMES[:2] if model == "slgcn" else RUNTIMES  # ncnn cannot run the teacher
            deployers = [{"use": runtime, "check_samples": 0} for runtime in runtimes]
            recipe = {"data": AUTSL_SHAPED | {"signers": 3}, "student": student, "deploy": deployers}
            plan = Plan(load_recipe(recipe), Store())
            for choice in plan.recipe.deploy:
                entry = deploy(
                    choice, Subject.of(plan.student(), plan.task, plan.data), folder, f"{model} {choice.name}"
                )
                predictors[choice.name, model] = kdkit.Predictor(folder / entry["path"])
        # Taken in turns, so that a slow spell on the machine hits all of them.
        rounds = [{key: bench(predictor, 0.5) for key, predictor in predictors.items()} for _ in range(ROUNDS)]

    def milliseconds(key: tuple[str, str], stage: str) -> float:
        return float(median(reports[key][stage]["median_ms"] for reports in rounds))

    figures: dict[str, Any] = {runtime: {} for runtime in RUNTIMES}
    for runtime, model in predictors:
        network, total = (milliseconds((runtime, model), stage) for stage in ("inference", "total"))
        figures[runtime][model] = {"network_ms": network, "predictor_adds_ms": round(total - network, 4)}
        if "slgcn" in figures[runtime]:
            figures[runtime][model]["speed_up"] = round(figures[runtime]["slgcn"]["network_ms"] / network, 1)
    save("edge_latency", figures)


if __name__ == "__main__":
    main()
