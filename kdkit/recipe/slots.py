"""The recipe keys that the core reads. They stand beside `use` and the component's own options."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, Tag
from pydantic import model_validator as validator

from kdkit.interfaces.component import Options

Fraction = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


class Ramp(Options):
    """A loss weight that changes during training."""

    start: NonNegativeFloat
    """The weight at the first step."""
    end: NonNegativeFloat
    """The weight that it reaches."""
    shape: Literal["linear", "cosine"] = "linear"
    until: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of training after which the weight stays at `end`."""


Weight = Annotated[
    Annotated[NonNegativeFloat, Tag("constant")] | Annotated[Ramp, Tag("ramp")],
    Discriminator(lambda value: "ramp" if isinstance(value, dict | Ramp) else "constant"),
]


def weight_at(weight: float | Ramp, progress: float) -> float:
    if not isinstance(weight, Ramp):
        return weight
    along = min(1.0, progress / weight.until)
    if weight.shape == "cosine":
        along = (1 - math.cos(math.pi * along)) / 2
    return weight.start + (weight.end - weight.start) * along


def _by_optimizer(adamw: float, sgd: float) -> Any:
    return Field(default_factory=lambda others: sgd if others.get("optimizer") == "sgd" else adamw)


class Training(Options):
    epochs: PositiveInt = 100
    """Passes over the training split."""
    batch_size: PositiveInt = 64
    """At most this many samples a step, over all devices. An epoch's batches are evened out, so none is tiny."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: PositiveFloat = _by_optimizer(adamw=0.003, sgd=0.1)
    """The peak learning rate: 0.003 for AdamW, 0.1 for SGD."""
    weight_decay: NonNegativeFloat = _by_optimizer(adamw=0.05, sgd=0.0001)
    """On every parameter: 0.05 for AdamW, 0.0001 for SGD."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """SGD's momentum, or AdamW's first beta."""
    nesterov: bool = True
    """For SGD."""
    warmup: NonNegativeFloat = 5
    """Epochs of linear warm-up; at most half of the run."""
    schedule: Literal["cosine", "step", "restarts", "constant"] = "cosine"
    milestones: list[PositiveInt] = Field(default=[])
    """For `step`: the epochs from which the rate is multiplied by `gamma`."""
    gamma: PositiveFloat = 0.1
    """See `milestones`."""
    restart_every: PositiveInt | None = None
    """For `restarts`: the epochs in each cosine cycle, after the warm-up."""
    clip: PositiveFloat | None = 5.0
    """The largest gradient norm."""
    ema: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The decay, each step, of a moving average of the weights, which is then what is validated and kept."""
    keep: Literal["best", "last"] = "best"
    """The epoch with the best validation score, or the last."""
    validate_every: PositiveInt = 1
    """Epochs between scorings on validation data. The last epoch is always scored."""
    freeze: Literal["backbone"] | None = None
    """Trains the head alone, on a pretrained backbone or that of a `checkpoint`."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    devices: Annotated[int, Field(ge=1, le=64)] = 1
    """Processes on this machine that share each batch: one a GPU, or shares of the CPU. A launcher overrules it."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool = False
    """Use `torch.compile`, with CUDA graphs on a GPU. It takes a compiler and minutes, so it pays in long runs only."""

    @validator(mode="after")
    def _schedule_has_its_keys(self) -> Self:
        for schedule, key in (("step", "milestones"), ("restarts", "restart_every")):
            if self.schedule == schedule and not getattr(self, key):
                raise ValueError(f"`schedule: {schedule}` needs `{key}`")
            if self.schedule != schedule and getattr(self, key):
                raise ValueError(f"`{key}` has no effect without `schedule: {schedule}`")
        return self


class TeacherTraining(Training):
    """A teacher's `train` block. It inherits nothing from the student's, so tuning the student reuses the teacher."""

    views: PositiveInt = 4
    """With `freeze`: how many views of each sample the pooled features are stored for, to train the head on."""


class Distillation(Training):
    """The student's `train` block, which the baseline shares."""

    views: Annotated[
        Annotated[PositiveInt, Tag("count")] | Annotated[Literal["auto", "live"], Tag("mode")],
        Discriminator(lambda value: "mode" if isinstance(value, str) else "count"),
    ] = "auto"
    """`auto`, `live`, or how many views of each sample to store the teachers' outputs for."""


class RunSlot(Options):
    name: Annotated[str, Field(min_length=1, max_length=100)] = "run"
    """Starts the run folder's name. By default the recipe file's."""
    seed: Seed = 0
    """The student's initial weights and the order of its samples."""
    plugins: list[Path] = Field(default=[])
    """Python files, or packages' folders, relative to the recipe."""
    train: Distillation = Distillation()
    """How the student and the baseline are trained."""
    baseline: bool = False
    """Also train the student alone, to compare."""
    tensorboard: bool = False
    """Also log each epoch for TensorBoard, in the run's folder."""


class DataSlot(Options):
    seed: Seed = 0
    """The validation cut and the views."""
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.15
    """How much of the training data is held out, when the data has no validation split."""
    test_share: Annotated[float, Field(ge=0, le=0.5)] | None = None
    """The same for a test split. By default 0.15 of keypoint clips, and none of other data."""
    fold: Annotated[list[PositiveInt], Field(min_length=2, max_length=2)] | None = None
    """[which, of how many]: pool all the data, part it by signer or group, and test on that part."""
    hint: str | None = None
    """Shown when the data is missing: where to get it."""


class WeightSlot(Options):
    weight: Weight = 1.0
    """A number, or a ramp."""


class StudentSlot(Options):
    checkpoint: Path | None = None
    """Its weights or, if it is trained, those to start from."""
    checkpoint_key: str | None = None
    """Which weights to take from a checkpoint that has several, such as `state_dict_ema`."""
    classes: list[str] | Path | None = None
    """What those weights' logits stand for, in order: a list, or a file with a name on each line."""
    input: dict[str, Any] = Field(default={})
    """How the data is rendered for this model alone, such as an image's `size`, `mean` and `std`."""


class TeacherSlot(StudentSlot):
    train: TeacherTraining | None = None
    """Train it on this data, once; later runs reuse it."""
    online: bool = False
    """Train it beside the student instead, as in mutual learning."""
    features_only: bool = False
    """Ignore its logits. That is the default for a teacher whose classes are others than the data's."""
    seed: Seed = 0
    """Its initial weights, order and training views."""
    expect: float | None = None
    """Stop the run if it scores below this on validation data."""
    other_data: bool = False
    """The weights that it comes with never saw this data. Only then may it teach in a `data.fold`."""


class DeploySlot(Options):
    check_samples: NonNegativeInt = 2000
    """Agreement is measured on the validation split, topped up to this many with seeded views of it."""
    min_agreement: Fraction | None = None
    """The deployment fails below this. By default 0.999 in FP32, 0.995 in FP16 and 0.9 in INT8."""
    max_drop: NonNegativeFloat = 0.01
    """The deployment fails if the task's metric falls by more than this."""


class HeadSlot(Options):
    pass


SLOTS: dict[str, type[Options]] = {
    "data": DataSlot,
    "task": WeightSlot,
    "teachers": TeacherSlot,
    "student": StudentSlot,
    "head": HeadSlot,
    "logits": WeightSlot,
    "features": WeightSlot,
    "deploy": DeploySlot,
}

PARTS = {"teachers": ("head", "task"), "student": ("head",)}
"""The components that may be chosen inside another."""
