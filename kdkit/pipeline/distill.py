"""`kdkit.distill`: plain modules and datasets, written into a recipe and sent through the same flow."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from torch import nn

from kdkit.errors import KdkitError
from kdkit.interfaces.factory import Factory
from kdkit.pipeline.flow import run_in
from kdkit.pipeline.saved import SavedRun
from kdkit.recipe.slots import Distillation
from kdkit.store.entries import Store

type Model = nn.Module | Mapping[str, Any]
"""A module, or a recipe's block. In a block, `factory` may be the module itself."""


def distill(
    student: Model,
    teachers: Model | Sequence[Model] | Mapping[str, Model],
    train_data: Any,
    val_data: Any = None,
    *,
    test_data: Any = None,
    unlabelled_data: Any = None,
    classes: Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    **keys: Any,
) -> tuple[nn.Module, dict[str, Any]]:
    """Gives a trained copy of the student, and the run's result. The modules given are left as they are.

    `keys` are a recipe's top-level keys, such as `logits`, `features`, `task` and `deploy`, or those of its `train`
    block, such as `epochs`. `logits` is `aver` unless you say otherwise.
    """
    if not isinstance(teachers, Sequence | Mapping):
        teachers = [] if teachers is None else [teachers]
    if isinstance(teachers, Mapping) and {"use", "factory"} & set(teachers):
        teachers = [teachers]
    named = teachers if isinstance(teachers, Mapping) else {f"teacher{n}": t for n, t in enumerate(teachers, 1)}
    train = {key: keys.pop(key) for key in Distillation.model_fields if key in keys} | dict(keys.pop("train", {}))
    if train.get("devices", 1) != 1:
        raise KdkitError("live modules cannot be handed to other processes; for `devices`, use a recipe with factories")
    with ExitStack() as stack:

        def reference(value: Any) -> Any:
            return (
                value if value is None or isinstance(value, str) else stack.enter_context(Factory.standing_for(value))
            )

        def block(model: Model, trained: bool) -> dict[str, Any]:
            given = {"use": "module", **(model if isinstance(model, Mapping) else {"factory": model})}
            if isinstance(given.get("factory"), nn.Module):
                given.setdefault("pretrained", trained)
            return given | ({"factory": reference(given["factory"])} if "factory" in given else {})

        sets = {"train": train_data, "val": val_data, "test": test_data, "unlabelled": unlabelled_data}
        data = {"use": "dataset", **{split: reference(given) for split, given in sets.items()}}
        recipe = {
            "name": "distill",
            "data": data | {"classes": classes and list(classes)} | dict(keys.pop("data", {})),
            "teachers": {name: block(teacher, trained=True) for name, teacher in named.items()},
            "student": block(student, trained="freeze" in train),
            "logits": "aver" if named else None,
            "train": train,
        }
        # Live objects have no fingerprint, so nothing that is stored for them could ever be found again.
        result = run_in(stack.enter_context(Store().scratch("kdkit.distill")), recipe | keys, (), out)
        return SavedRun(result["run"], trust=True).module(), result
