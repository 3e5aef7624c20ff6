"""The one module that is trained: the student, any trainable teachers, and the strategies."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from kdkit.errors import KdkitError
from kdkit.interfaces.networks import Network, Teacher
from kdkit.interfaces.strategies import Strategy
from kdkit.interfaces.task import Task
from kdkit.interfaces.values import Batch, Loss, Output, Step
from kdkit.maths.transfer import to_device
from kdkit.recipe.slots import Ramp, weight_at


class Lesson:
    """One step's material. Not a dataclass or a dict, whose floats Fabric would cast to half precision."""

    def __init__(self, batch: Batch, frozen: dict[str, Output], for_peers: dict[str, Batch] | None = None) -> None:
        self.batch = batch
        self.frozen = frozen
        self.for_peers = for_peers or {}
        """The same views, as each trainable teacher wants them."""
        self.progress = 0.0


@dataclass(frozen=True)
class Term:
    name: str
    strategy: Strategy
    weight: float | Ramp


class Objective(nn.Module):
    def __init__(
        self,
        student: Network,
        task: Task,
        task_weight: float | Ramp = 1.0,
        teachers: dict[str, Teacher | None] | None = None,
        terms: list[Term] | None = None,
    ) -> None:
        """`teachers` lists them all, in order, with None for each whose outputs come with the lesson."""
        super().__init__()
        self.student = student
        self.task = task
        self.task_weight = task_weight
        self.teachers = teachers or {}
        self.terms = terms or []
        # Lists, so that a checkpoint's keys hold none of the recipe's aliases.
        self.peers = nn.ModuleList(teacher for teacher in self.teachers.values() if teacher is not None)
        self.strategies = nn.ModuleList(term.strategy for term in self.terms)

    def forward(self, lesson: Lesson) -> tuple[Tensor, dict[str, Tensor]]:
        """The total loss, and each unweighted term (`loss.*`) and statistic."""
        batch = lesson.batch
        student = self.student(batch)
        peers = {
            name: peer.teach(lesson.for_peers[name], student).float()
            for name, peer in self.teachers.items()
            if peer is not None
        }
        student = student.float()
        device = batch.target.device.type
        mixed = partial(torch.autocast, device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device))
        with torch.autocast(device, enabled=False):
            supervised = partial(self.task.loss, batch=batch)
            learners = {"loss.task": student} | {f"loss.task/{name}": output for name, output in peers.items()}
            logged = {
                name: torch.stack([supervised(logits) for logits in (output.logits, *output.auxiliary)]).sum()
                for name, output in learners.items()
            }
            total = weight_at(self.task_weight, lesson.progress) * torch.stack(list(logged.values())).sum()
            outputs = lesson.frozen | peers
            teachers = {name: outputs[name] for name in self.teachers}
            step = Step(batch, student, teachers, lesson.progress, supervised, self.task.divergence, autocast=mixed)
            for term in self.terms:
                loss = _checked(term, term.strategy(step))
                total = total + weight_at(term.weight, lesson.progress) * loss.value
                logged[f"loss.{term.name}"] = loss.value
                logged |= {f"{term.name}.{name}": value for name, value in loss.statistics.items()}
        logged["loss"] = total
        return total, {name: to_device(value, total.device).detach() for name, value in logged.items()}


def _checked(term: Term, loss: object) -> Loss:
    if not isinstance(loss, Loss) or any(torch.as_tensor(v).dim() for v in (loss.value, *loss.statistics.values())):
        raise KdkitError(f"{term.name} must return a kdkit.Loss whose value and statistics are scalars")
    if torch.is_grad_enabled() and not getattr(loss.value, "requires_grad", False):
        raise KdkitError(
            f"{term.name} returns a value with no gradient, so it would teach nothing; is the student frozen?"
        )
    return loss
