"""Modules as people really write them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import kdkit
from support import own_code
from support.runs import TRAIN, entries, history, on_points, on_shapes, own, refusal, untrained


class Wrapped(nn.Module):
    def __init__(self, before=lambda x: x, after=lambda logits: logits, order=(0, 1, 2)):
        super().__init__()
        self.model, self.before, self.after = own_code.oracle(order), before, after
        self.auxiliary = nn.Linear(6, len(order))

    def forward(self, x):
        return self.after(self.model(self.before(x))), self.auxiliary(x)


def distilled(teacher, student=None, data=None, **keys):
    torch.manual_seed(0)
    return kdkit.distill(student or own_code.mlp(), teacher, data or own_code.points(), epochs=2, views="live", **keys)[
        1
    ]


def losses(*arguments, **keys):
    return [record["loss"] for record in history(distilled(*arguments, **keys))]


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_teacher_teaches_the_same_however_it_is_written():
    normed = own_code.oracle()
    nn.utils.weight_norm(normed[1])
    torch.export.save(torch.export.export(own_code.oracle().eval(), (torch.zeros(5, 6),)), "fixed.pt2")
    up_to_four = ({0: torch.export.Dim("batch", max=4)},)
    teachers = [
        Wrapped(after=lambda logits: logits.softmax(1)),
        Wrapped(after=torch.sigmoid),
        Wrapped(after=torch.squeeze),
        Wrapped(before=lambda x: x.mul_(50) / 50),  # which the student must not see
        normed,
        torch.export.load("fixed.pt2"),
        lambda: torch.export.load("fixed.pt2").module(),
        torch.export.export(own_code.oracle().eval(), (torch.zeros(2, 6),), dynamic_shapes=up_to_four),
        own_code.oracle,
    ]
    expected = losses(own_code.oracle())
    for teacher in teachers:
        block = {"factory": teacher, "pretrained": True}
        assert losses(block) == pytest.approx(expected, rel=1e-4)


def test_a_program_has_its_modules_flops_whatever_its_batch_size():
    program = torch.export.export(own_code.oracle().eval(), (torch.zeros(5, 6),))
    teachers = distilled({"a": {"factory": program, "pretrained": True}, "b": own_code.oracle()})["teachers"]
    assert teachers["a"]["flops"] == teachers["b"]["flops"] > 0


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(3)])
def test_a_program_that_was_exported_in_training_mode_is_refused(layer):
    program = torch.export.export(nn.Sequential(own_code.oracle(), layer), (torch.zeros(5, 6),))
    with pytest.raises(kdkit.KdkitError, match="exported in training mode"):
        distilled({"factory": program, "pretrained": True})


def test_a_program_with_named_inputs_teaches_in_mixed_precision():
    class Named(nn.Module):
        def __init__(self):
            super().__init__()
            self.oracle = own_code.oracle()

        def forward(self, x, scale):
            return {"extra": x, "logits": self.oracle(x).float() * scale}

    program = torch.export.export(Named().eval(), (torch.zeros(5, 6),), {"scale": torch.ones(5, 1)})
    data = [{"scale": torch.ones(1), "x": x, "y": y} for x, y in own_code.points()]
    result = distilled({"a": {"factory": program, "pretrained": True}}, Named(), data, precision="bf16")
    assert result["teachers"]["a"]["val"] == distilled({"a": own_code.oracle()})["teachers"]["a"]["val"]


def test_annotations_may_name_what_only_type_checkers_import():
    class Annotated(nn.Linear):
        def forward(self, x: NotImported) -> NotImported:  # noqa: F821
            return super().forward(x)

    assert distilled([], Annotated(6, 3), deploy="onnxruntime")["deploy"][0]["agreement"] == 1


def test_a_student_that_ends_in_a_softmax_is_trained_and_deployed_by_its_logits():
    squashed = nn.Sequential(nn.Linear(6, 3), nn.Softmax(1))
    result = distilled([], squashed, deploy="onnxruntime")
    assert history(result) == history(distilled([], squashed[:1]))
    assert kdkit.Predictor(Path(result["run"], "deploy/onnxruntime")).infer(np.full((1, 6), 99)).sum() != pytest.approx(
        1
    )


@pytest.mark.parametrize("after", [lambda logits: logits, lambda logits: -logits])
def test_a_probe_trains_the_head_that_makes_the_logits(after):
    teacher = Wrapped(after=after, order=(3, 4)) if after(1) > 0 else nn.Sequential(own_code.oracle((3, 4)), Negated())
    block = {"factory": teacher, "train": {"freeze": "backbone", "epochs": 15, "lr": 0.1}}
    assert distilled({"a": block})["teachers"]["a"]["val"]["top1"] > 0.9


class Negated(nn.Module):
    def forward(self, x):
        return -x


def convolutional_head():
    return nn.Sequential(nn.Conv2d(3, 8, 3, 4), nn.ReLU(), nn.Conv2d(8, 9, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def test_a_convolutional_head_is_replaced_too():
    with kdkit.Factory.standing_for(convolutional_head) as factory:
        teacher = untrained({"use": "module", "factory": factory}, train=TRAIN | {"freeze": "backbone"})
        assert "top1" in kdkit.run(on_shapes(teachers={"a": teacher}, logits="aver"))["teachers"]["a"]["val"]


def test_a_teacher_that_always_names_the_commonest_class_is_guessing():
    constant = Wrapped(after=lambda logits: 0 * logits + torch.tensor([1.0, 0, 0]))
    with pytest.raises(kdkit.KdkitError, match="no better than guessing"):
        distilled(constant, data=(torch.randn(100, 6), torch.tensor([0] * 80 + [1, 2] * 10)))


def test_a_lone_input_reaches_a_plain_forward_and_a_misnamed_one_is_reported(capfd):
    items = [{"image": x, "label": y, "idx": n} for n, (x, y) in enumerate(own_code.points())]
    assert losses([], data=items) == losses([])
    sentences = [
        {"input_ids": s["input_ids"], "mask": s["attention_mask"], "label": s["label"]} for s in own_code.sentences()
    ]
    distilled([], own_code.TextModel(), sentences)
    assert "takes no `mask`, and is not given it; did you mean 'attention_mask'?" in capfd.readouterr().err


def test_teachers_alone_can_teach_training_data_without_any_label():
    inputs = torch.utils.data.TensorDataset(own_code.points().tensors[0])
    _, result = kdkit.distill(own_code.mlp(), own_code.oracle(), inputs, own_code.more_points(), epochs=10, lr=0.05)
    assert (result["data"]["unlabelled"], result["student"]["val"]["top1"] > 0.9) == (96, True)


def test_editing_a_file_that_a_factory_reads_or_imports_late_retrains():
    Path("code").mkdir()
    Path("code/late.py").write_text("WIDTH = 6", encoding="utf-8")
    source = (
        "import torch\ndef net(file):\n import late\n return torch.nn.Linear(late.WIDTH, 3 + 0 * len(open(file).name))"
    )
    Path("code/mine.py").write_text(source, encoding="utf-8")
    for count, text in enumerate(["one", "two"], 1):
        Path("settings.txt").write_text(text, encoding="utf-8")
        kdkit.run(on_points(student={"use": "module", "factory": "code/mine.py:net", "args": {"file": "settings.txt"}}))
        assert len(entries("models")) == count


def test_classes_in_another_order_than_the_datasets_own_are_refused():
    recipe = on_points(student=own("mlp"))
    assert "another order than the dataset's own" in refusal(recipe, ["data.classes=[blue, red, green]"])


def test_a_loop_of_ones_own_needs_its_task_for_anything_but_classes():
    student, teacher, heights = torch.ones(4, 1), torch.zeros(4, 1), torch.rand(4, 1)
    with pytest.raises(kdkit.KdkitError, match="give `Step.of` a `task`"):  # noqa: RUF043
        kdkit.Step.of(student, [teacher], heights)
    step = kdkit.Step.of(student, [teacher], heights, task=kdkit.build_task("regression", kdkit.DataSpec(["height"])))
    assert kdkit.build_strategy("aver", step.shapes)(step).value == 1
