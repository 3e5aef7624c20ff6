"""What the tasks with one output for each name share."""

import kdkit


def require_one_output_each(task: kdkit.Task, logits: tuple[int, ...]) -> None:
    if logits != (len(names := task.data.classes),):
        raise kdkit.KdkitError(
            f"student: it gives outputs of shape {list(logits)}, but the task '{task.name}' needs one for each of the "
            f"data's {len(names)} ({kdkit.first_few(names, 3)}). Size its last layer so, or give it `head: linear`"
        )
