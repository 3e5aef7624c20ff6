import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import kdkit
from support.steps import step, strategy

LABELS = [0, 1, 2]
# Each teacher's answer for each sample: all are right on the first, two on the second, none on the third.
ANSWERS = torch.tensor([[0, 1, 0], [0, 1, 1], [0, 3, 3]])


def known_step(seed=0, **others):
    generator = torch.Generator().manual_seed(seed)
    teachers = torch.rand(3, 3, 4, generator=generator) + 3 * F.one_hot(ANSWERS, 4)
    student, pooled = torch.randn(3, 4, generator=generator), torch.randn(3, 6, generator=generator)
    return step(student.requires_grad_(), teachers, LABELS, pooled, **others)


def with_gate(name, given, gate, **options):
    """The strategy with its gate held at these shares."""
    made = strategy(name, given, **options)
    *_, scores = made.gate.children()
    scores.weight.data.zero_()
    scores.bias.data = torch.tensor(gate).log()
    return made


def slow_kl(student, teacher, tau=4):
    p, q = (teacher / tau).softmax(0).tolist(), (student / tau).softmax(0).tolist()
    return sum(a * math.log(a / b) for a, b in zip(p, q, strict=True))


def test_the_loss_is_the_papers_formula():
    given = known_step()
    weights = [[0.5, 0.3, 0.2], [0.625, 0.375, 0], [0, 0, 0]]
    kl = [[slow_kl(given.student.logits[i], given.teacher_logits[i, m]) for m in range(3)] for i in range(3)]
    expected = 16 * sum(weights[i][m] * kl[i][m] for i in range(3) for m in range(3)) / 3

    loss = with_gate("mag", given, [0.5, 0.3, 0.2], gate_regulariser=0)(given)

    assert loss.value.item() == pytest.approx(expected, rel=1e-4)
    assert loss.statistics["unmasked"].item() == pytest.approx(5 / 3)
    assert [loss.statistics[f"share/t{m}"].item() for m in range(3)] == pytest.approx([0.5625, 0.3375, 0.1])
    assert loss.statistics["gate_entropy"].item() == pytest.approx(-sum(g * math.log(g) for g in (0.5, 0.3, 0.2)))


def test_soft_and_no_masks():
    given, gate = known_step(), [0.5, 0.3, 0.2]
    turned_down = given.teacher_logits.softmax(2)[range(3), :, LABELS] * torch.tensor(gate)
    soft, none = (with_gate("mag", given, gate, mask=mask).weights(given) for mask in ("soft", "none"))
    torch.testing.assert_close(soft, turned_down / turned_down.sum(1, keepdim=True))
    torch.testing.assert_close(none, torch.tensor([gate] * 3))


def test_an_unlabelled_sample_masks_nobody():
    given = known_step(labelled=torch.tensor([True, True, False]))
    assert with_gate("mag", given, [0.5, 0.3, 0.2]).weights(given)[2].tolist() == pytest.approx([0.5, 0.3, 0.2])


@pytest.mark.parametrize(("name", "leaks"), [("mag", False), ("mag_literal", True)])
def test_a_masked_teacher_changes_no_gradient_except_in_the_sample_code(name, leaks):
    def gradient(given):
        return torch.autograd.grad(strategy(name, given)(given).value, given.student.logits)[0]

    changed = known_step()
    changed.teachers["t2"].logits[1] = torch.tensor([9.0, -4, 2, 0])
    assert torch.equal(gradient(changed), gradient(known_step())) != leaks
    assert gradient(known_step())[2].eq(0).all() != leaks  # where all are wrong, only the label teaches


def test_the_literal_loss_is_the_sample_codes():
    given = known_step()
    kl = [sum(slow_kl(given.student.logits[i], given.teacher_logits[i, m]) for i in range(3)) / 3 for m in range(3)]
    expected = sum(w * k for w, k in zip([1.125 / 3, 0.675 / 3, 0.2 / 3], kl, strict=True))
    assert with_gate("mag_literal", given, [0.5, 0.3, 0.2])(given).value.item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("scale", [0.1, 1, 10])
@pytest.mark.parametrize(("options", "collapses"), [({}, False), ({"gate_regulariser": 0}, True)])
def test_only_an_unregularised_gate_collapses_onto_the_nearest_teacher(scale, options, collapses):
    torch.manual_seed(1)
    student = torch.randn(64, 10)
    teachers = torch.stack([student + scale * spread * torch.randn(64, 10) for spread in (0.1, 1, 1)])
    given = step(student, teachers, [0] * 64, torch.randn(64, 6))
    mag = strategy("mag", given, mask="none", **options)
    optimizer = torch.optim.Adam(mag.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        (loss := mag(given)).value.backward()
        optimizer.step()
    share = loss.statistics["share/t0"].item()
    assert share > 0.95 if collapses else 0.34 < share < 0.75


@given(
    name=st.sampled_from(["mag", "aver", "gated", "static_average"]),
    batch=st.integers(1, 4),
    teachers=st.integers(1, 3),
    classes=st.integers(2, 5),
    sharpness=st.sampled_from([0.0, 1.0, 500.0]),
    mask=st.sampled_from(["hard", "soft", "none"]),
)
def test_losses_and_gradients_stay_finite(name, batch, teachers, classes, sharpness, mask):
    torch.manual_seed(batch)
    student, pooled = (torch.randn(batch, width).mul(sharpness).requires_grad_() for width in (classes, 6))
    given = step(student, torch.randn(teachers, batch, classes) * sharpness, [0] * batch, pooled)
    made = strategy(name, given, **({"mask": mask} if name in ("mag", "gated") else {}))
    loss = made(given)
    loss.value.backward()
    gradients = [tensor.grad for tensor in (student, pooled, *made.parameters()) if tensor.grad is not None]
    assert gradients
    assert all(tensor.isfinite().all() for tensor in (loss.value, *loss.statistics.values(), *gradients))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_soft_kl_is_exact_on_sharp_half_precision_logits(dtype):
    student = torch.tensor([[-60.0, 60.0]], dtype=dtype)
    assert kdkit.soft_kl(student, -student).item() == 120


def silenced(made):
    """With projectors that give zero, the error is the mean square of the teacher's features."""
    for parameter in made.projectors.parameters():
        parameter.data.zero_()
    return made


def test_static_average_counts_every_teacher_equally_whatever_its_width():
    given = known_step(teacher_features=[torch.full((3, width), value) for width, value in ((2, 1.0), (5, 2), (9, 4))])
    assert silenced(strategy("static_average", given))(given).value.item() == pytest.approx((1 + 4 + 16) / 3)
    with pytest.raises(kdkit.KdkitError, match="one feature width"):
        strategy("static_average", given, projector="mean")


def test_one_projector_aims_at_the_mean_and_gated_features_follow_the_mask():
    given = known_step(teacher_features=[torch.full((3, 4), value) for value in (1.0, 2.0, 6.0)])
    assert silenced(strategy("static_average", given, projector="mean"))(given).value.item() == pytest.approx(9)
    gated = silenced(with_gate("gated", given, [0.5, 0.3, 0.2], gate_regulariser=0))
    assert gated(given).value.item() == pytest.approx((0.5 + 1.2 + 7.2 + 0.625 + 1.5) / 3)
