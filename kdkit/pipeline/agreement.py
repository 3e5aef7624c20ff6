"""Scores a student on data that has no labels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kdkit.interfaces.task import Task
from kdkit.pipeline.scoring import Exam
from kdkit.pipeline.teacher_outputs import LiveTeacher


class ScoredByAgreement:
    """Stands for a task, but scores by agreement with the mean of the teachers' logits on held-out samples."""

    metric = "agreement"

    def __init__(self, task: Task, teachers: Sequence[Callable[[], LiveTeacher]]) -> None:
        self._task = task
        self._teachers = teachers
        self._references: dict[str, np.ndarray] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._task, name)

    def score(self, exam: Exam, split: str) -> dict[str, float]:
        if split not in self._references:
            teachers = (make() for make in self._teachers)  # one in memory at a time
            exams = (Exam(teacher, self._task, teacher.data, teacher.hardware.device) for teacher in teachers)
            self._references[split] = np.mean([each.logits(split) for each in exams], axis=0)
        return {self.metric: self._task.agreement(self._references[split], exam.logits(split))}
