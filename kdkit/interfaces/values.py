"""The values that data sources, models and strategies hand to each other."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from kdkit.errors import KdkitError, nearest
from kdkit.maths.divergences import soft_kl
from kdkit.maths.layers import Layer, Shape, stages_of
from kdkit.maths.ranks import count, gather

if TYPE_CHECKING:
    from kdkit.interfaces.task import Task

type Inputs = Tensor | dict[str, Tensor]


@dataclass(frozen=True)
class DataSpec:
    """What a model is built from. It is saved with the run, so a model loads without its data."""

    classes: list[str]
    """The name of each output: classes, labels, joints or quantities. None of them, for data without labels."""
    details: dict[str, Any] = field(default_factory=dict)
    """JSON values particular to the kind of data, such as a skeleton's joints."""
    rendering: dict[str, Any] = field(default_factory=dict)
    """How a sample becomes an input, such as an image's size, for models that do not say otherwise."""
    display: dict[str, Any] = field(default_factory=dict)
    """JSON values that only serve to show a result, so other data may differ in them."""
    task_kind: str = "classes"
    asked: dict[str, Any] = field(default_factory=dict)
    """What the recipe's `input` block changes of that, for the model that is being built."""
    published: bool = False
    """Whether that model's weights are its library's published ones, or were trained from those by kdkit."""
    input_lengths: dict[str, list[int]] = field(default_factory=dict)
    """For a key of `rendering` that may be None, such as `frames`: the input's axis, and its length then."""

    @property
    def outputs(self) -> int:
        return max(1, len(self.classes))

    @property
    def needs_full_precision(self) -> bool:
        """Quantities have any scale and offset: bfloat16 would round the year 2003 to 2000."""
        return self.task_kind == "quantities"

    def lengths_trained_on(self, origin: Mapping[str, Any]) -> dict[str, int]:
        """The rendering that gives trained weights inputs of their own lengths, where this data's would differ."""
        _, *shape = origin.get("example", {}).get("", [None])
        axes = self.input_lengths.items()
        return {key: shape[axis] for key, (axis, usual) in axes if axis < len(shape) and shape[axis] != usual}

    def rendering_for(self, native: Mapping[str, Any]) -> dict[str, Any]:
        """For a model whose weights expect `native`, as far as this data can be rendered in those terms."""
        return self.rendering | {key: native[key] for key in native if key in self.rendering} | self.asked


@dataclass(frozen=True)
class Mix:
    """The second sample that mixup or CutMix blended into each one of a batch."""

    ids: Sequence[str]
    target: Tensor
    share: Tensor
    """From 0, where nothing was blended in, to 0.5."""


@dataclass(frozen=True)
class Batch:
    inputs: Any
    """A tensor, or a dict of them."""
    ids: Sequence[str]
    target: Tensor
    labelled: Tensor
    """False where `target` is a placeholder."""
    lengths: Tensor | None = None
    contexts: Sequence[Any] | None = None
    """What `prepare` passes on to `decode` for each sample, if anything."""
    mix: Mix | None = None

    @classmethod
    def of(cls, inputs: Any, target: Tensor | None = None) -> Batch:
        """From plain tensors. Without `target`, no sample is labelled."""
        first = next(iter(inputs.values())) if isinstance(inputs, dict) else inputs
        size = first.shape[0]
        labelled = torch.full([size], target is not None, device=first.device)
        return cls(inputs, [""] * int(size), labelled.long() if target is None else target, labelled)

    def __len__(self) -> int:
        return len(self.ids)

    def copy(self) -> Batch:
        """With inputs of its own, for a model that may change them in place."""
        inputs = self.inputs
        return replace(
            self, inputs={k: x.clone() for k, x in inputs.items()} if isinstance(inputs, dict) else inputs.clone()
        )

    def over_labels(self, measure: Callable[[Tensor], Tensor]) -> Tensor:
        """`measure(target)`, which gives [batch, ...], averaged over both labels of a blended sample."""
        own = measure(self.target * _as_column(self.labelled, self.target))  # a placeholder need not be a valid class
        if self.mix is None:
            return own
        return own + _as_column(self.mix.share, own) * (measure(self.mix.target) - own)

    def labelled_mean(self, losses: Tensor) -> Tensor:
        """Of one value a sample; 0 if none is labelled."""
        # Where processes share the batch, labels need not be spread evenly: each divides by its fair number of them.
        everyone = gather(self.labelled.float()) if count() > 1 else self.labelled
        return (losses * self.labelled).sum() / (everyone.sum().clamp_min(1) * len(self.labelled) / len(everyone))


def _as_column(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (like.dim() - 1))


@dataclass(frozen=True)
class Output:
    logits: Any
    """The prediction tensor, or None from a teacher that gives features only."""
    features: dict[str, Tensor] = field(default_factory=dict)
    """`pooled` is the vector in front of the head. A tapped layer is here under its name, with channels on axis 1."""
    auxiliary: Sequence[Tensor] = ()
    """Further predictions, which the task supervises too."""

    def float(self) -> Output:
        return Output(
            None if self.logits is None else _widened(self.logits),
            {name: _widened(feature) for name, feature in self.features.items()},
            [_widened(prediction) for prediction in self.auxiliary],
        )

    @property
    def shape(self) -> OutputShape:
        return OutputShape(
            None if self.logits is None else tuple(self.logits.shape[1:]),
            {name: tuple(feature.shape[1:]) for name, feature in self.features.items()},
        )


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


@dataclass(frozen=True)
class OutputShape:
    """The shapes in an `Output`, without the batch axis."""

    logits: Shape | None
    features: dict[str, Shape]
    layers: dict[str, Layer] = field(default_factory=dict)
    """The layers that can be tapped, in the order that they finish."""

    def of(self, name: str, owner: str = "the model") -> Shape:
        """The shape of a feature or a layer."""
        if name in self.features:
            return self.features[name]
        if name in self.layers:
            return self.layers[name].shape
        hint = nearest(name, [*self.features, *self.layers])
        raise KdkitError(f"{owner} has no feature or layer '{name}'; {hint}`kdkit layers RECIPE` lists them")

    @property
    def stages(self) -> list[str]:
        """The layer that ends each stage of the model, from the input on."""
        return stages_of(self.layers)


@dataclass(frozen=True)
class Shapes:
    """Measured from one batch, so that a strategy can size its layers."""

    student: OutputShape
    teachers: dict[str, OutputShape]
    samples: int | None = None
    """How many there are to train on, if that is known."""

    @property
    def feature_teachers(self) -> dict[str, OutputShape]:
        """Without those, such as saved scores, that have no features to give."""
        if found := {name: shape for name, shape in self.teachers.items() if shape.features or shape.layers}:
            return found
        raise KdkitError("it needs a teacher that gives features, and these give logits only")


def _no_task(_: Tensor) -> Tensor:
    raise KdkitError("this strategy needs the task's loss: give `Step.of` a `task`")


@dataclass(frozen=True)
class Step:
    """All that a strategy sees of one training step. Every tensor is float32, whatever the precision."""

    batch: Batch
    student: Output
    teachers: dict[str, Output]
    progress: float
    """From 0 at the first step to 1 at the last."""
    supervised: Callable[[Tensor], Tensor]
    """The task's loss for any logits on this batch."""
    divergence: Callable[[Tensor, Tensor, float], Tensor] = soft_kl
    """The task's own `divergence(student, teacher, temperature)`."""
    gather: Callable[[Tensor], Tensor] = gather
    """Joins a tensor's rows from all ranks, with gradients."""
    autocast: Callable[[], AbstractContextManager[Any]] = nullcontext
    """Restores the run's precision, for a strategy's own heavy layers."""

    @classmethod
    def of(
        cls,
        student: Tensor | Output,
        teachers: Sequence[Tensor | Output] | Mapping[str, Tensor | Output],
        labels: Tensor | None = None,
        progress: float = 0.0,
        task: Task | None = None,
    ) -> Step:
        """For a training loop of your own, from logits or `Output`s. Unnamed teachers are numbered from 0.

        Without a `task`, from `kdkit.build_task`, the logits are taken to be for classes.
        """

        def output(given: Tensor | Output) -> Output:
            return (given if isinstance(given, Output) else Output(given)).float()

        named = teachers.items() if isinstance(teachers, Mapping) else enumerate(teachers)
        learner = output(student)
        batch = Batch.of(learner.logits, labels)
        outputs = {str(name): output(given) for name, given in named}
        if task:
            return cls(batch, learner, outputs, progress, partial(task.loss, batch=batch), task.divergence)
        if batch.target.dim() > 1 or batch.target.is_floating_point() or learner.logits.shape[1:] in ((), (1,)):
            raise KdkitError("these are not classes, so give `Step.of` a `task`, from `kdkit.build_task`")
        return cls(batch, learner, outputs, progress, _no_task)

    @property
    def shapes(self) -> Shapes:
        return Shapes(self.student.shape, {name: output.shape for name, output in self.teachers.items()})

    @cached_property
    def logit_teachers(self) -> list[str]:
        """The teachers in `teacher_logits`, in order."""
        return [name for name, output in self.teachers.items() if output.logits is not None]

    @cached_property
    def teacher_logits(self) -> Tensor:
        """[batch, teachers, ...], without the teachers that give features only."""
        return torch.stack([self.teachers[name].logits for name in self.logit_teachers], dim=1)


@dataclass(frozen=True)
class Loss:
    value: Tensor
    statistics: dict[str, Tensor] = field(default_factory=dict)
    """Scalars that are averaged over each epoch and logged. End a name with `/<teacher>` if it is about one."""
