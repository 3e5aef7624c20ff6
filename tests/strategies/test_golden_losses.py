import json
from pathlib import Path

import pytest
import torch

import kdkit
from support.steps import step, strategy

GOLDEN = json.loads((Path(__file__).parents[1] / "golden" / "losses.json").read_bytes())
ENTRIES = {entry["id"]: entry for entry in GOLDEN["entries"]}
LABELS = GOLDEN["inputs"]["labels"]

pytestmark = [pytest.mark.golden, pytest.mark.parametrize("precision", ["float32", "float64"])]


def logits(precision):
    dtype = getattr(torch, precision)
    student, teachers = (torch.tensor(GOLDEN["inputs"][f"{who}_logits"], dtype=dtype) for who in ("student", "teacher"))
    return student.requires_grad_(), teachers


def tau(entry):
    return ENTRIES[entry]["parameters"]["tau"]


def assert_golden(actual, entry, precision):
    tolerance, expected = GOLDEN["tolerance"], torch.tensor(ENTRIES[entry]["value"], dtype=actual.dtype)
    torch.testing.assert_close(actual, expected, rtol=tolerance[f"{precision}_relative"], atol=tolerance["absolute"])


def test_soft_kl(precision):
    entry = "kd_per_teacher_per_sample"
    assert_golden(kdkit.soft_kl(*logits(precision), tau(entry)), entry, precision)


def test_aver_and_its_gradient(precision):
    student, teachers = logits(precision)
    given = step(student, teachers, LABELS)
    loss = strategy("aver", given, temperature=tau("aver_mean_of_losses"))(given).value
    assert_golden(loss, "aver_mean_of_losses", precision)
    assert_golden(torch.autograd.grad(loss, student)[0], "aver_gradient", precision)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(("name", "options"), [("aver", {}), ("mag", {"mask": "none", "gate_regulariser": 0})])
def test_one_teacher_or_its_copies_is_plain_distillation(precision, copies, name, options):
    student, teachers = logits(precision)
    given = step(student, teachers[[0] * copies], LABELS)
    assert_golden(strategy(name, given, temperature=tau("kd"), **options)(given).value, "kd", precision)
