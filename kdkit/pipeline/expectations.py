"""Stops a run whose teacher is not worth learning from."""

from kdkit.errors import KdkitError
from kdkit.pipeline.plan import Plan
from kdkit.pipeline.scoring import Scores


def require_good_enough(plan: Plan, name: str, validation: Scores) -> None:
    choice, score = plan.recipe.teachers[name], validation[plan.task.metric]
    scored = f"teacher '{name}' scores {plan.task.metric} {score:.4f} on validation data"
    if choice.slot.expect is not None:
        if not score >= choice.slot.expect:
            raise KdkitError(f"{scored}, below the {choice.slot.expect} that the recipe expects")
    elif choice.component.kind != "trainable" and not choice.slot.train:
        guess = plan.task.guessing_score(plan.data.targets("val"))
        if guess is not None and score <= guess:
            raise KdkitError(
                f"{scored}, no better than guessing. Its weights were probably trained on other classes or "
                "differently prepared inputs; `expect: 0` uses it all the same"
            )
