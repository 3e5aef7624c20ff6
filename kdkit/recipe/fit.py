"""Mistakes between a recipe's blocks. A block that is itself wrong is None here."""

from kdkit.errors import suggest
from kdkit.recipe.document import KeyPath
from kdkit.recipe.model import Choice, Recipe
from kdkit.recipe.problems import Problems
from kdkit.recipe.slots import Training


def check_fit(recipe: Recipe, problems: Problems) -> None:
    for name, teacher in recipe.teachers.items():
        if teacher:
            _check_teacher(teacher, ("teachers", name), problems)
            if recipe.data and recipe.data.slot.fold and _comes_trained(teacher) and not teacher.slot.other_data:
                leak = "may have been trained on what this `data.fold` tests on"
                problems.add(("teachers", name), f"{leak}; train it afresh, or say `other_data: true` if it was not")
            if teacher.kind == "trainable" and not (recipe.logits or recipe.features):
                problems.add(
                    ("teachers", name), "trains beside the student, which needs a `logits` or `features` strategy"
                )
    models: dict[KeyPath, Choice] = {("student",): recipe.student} | {
        ("teachers", name): model for name, model in recipe.teachers.items()
    }
    for path, model in models.items():
        if model and model.slot.checkpoint_key and not model.slot.checkpoint:
            problems.add((*path, "checkpoint_key"), "has no effect without `checkpoint`")
    if recipe.student and recipe.run:
        _check_freeze(recipe.student, recipe.run.train, (), problems)
    for key in ("logits", "features"):
        for strategy in filter(None, getattr(recipe, key)):
            if not recipe.teachers:
                problems.add((key,), f"'{strategy.name}' needs teachers; without any, set `{key}: null`")
            if recipe.task and not strategy.component.suits(strategy.options, kind := recipe.task.component.kind):
                others = recipe.registry.components(key).items()
                fitting = [name for name, other in others if other.task_kinds is None or kind in other.task_kinds]
                advice = "leave out its softmax options" if strategy.name in fitting else suggest("", fitting)
                problems.add((key,), f"'{strategy.name}' does not suit the task '{recipe.task.name}'; {advice}")
    if recipe.task and recipe.task.slot.weight == 0 and not (recipe.logits or recipe.features):
        problems.add(("task", "weight"), "is 0 and there is no strategy, so nothing would be learned")


def _comes_trained(teacher: Choice) -> bool:
    return bool(teacher.slot.checkpoint or teacher.pretrained or teacher.kind == "lookup")


def _check_teacher(teacher: Choice, path: KeyPath, problems: Problems) -> None:
    slot, kind = teacher.slot, teacher.kind
    if kind == "frozen" and not (slot.checkpoint or slot.train or teacher.pretrained):
        own = ", or `pretrained: true` if it loads its own" if hasattr(teacher.options, "pretrained") else ""
        problems.add(path, f"needs `checkpoint:` or `train:`{own}; its weights would be random")
    if slot.online and teacher.component.kind != "frozen":
        problems.add((*path, "online"), f"has no meaning for a {teacher.component.kind} teacher")
    if kind != "frozen" and slot.train:
        problems.add((*path, "train"), f"a {kind} teacher is not trained beforehand")
    if slot.train:
        _check_freeze(teacher, slot.train, path, problems)
    if "task" in teacher.parts and not slot.train:
        problems.add((*path, "task"), "has no effect without `train:`")
    if "head" in teacher.parts and kind == "frozen" and not (slot.train or slot.checkpoint):
        problems.add((*path, "head"), "a new head needs `train:`; its weights would be random")


def _check_freeze(model: Choice, training: Training, path: KeyPath, problems: Problems) -> None:
    if training.freeze and not (model.slot.checkpoint or model.pretrained):
        problems.add((*path, "train", "freeze"), "needs a `checkpoint`; the frozen backbone would be random")
