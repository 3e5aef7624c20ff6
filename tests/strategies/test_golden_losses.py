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


def parameters(entry):
    return ENTRIES[entry]["parameters"]


def loss_of(name, given, **options):
    return strategy(name, given, **options)(given).value


def with_first_teacher(precision):
    student, teachers = logits(precision)
    return step(student, teachers[:1], LABELS)


def test_distillation_beside_cross_entropy(precision):
    given, shares = with_first_teacher(precision), parameters("kd_with_ce")
    task = kdkit.build_task("classification", kdkit.DataSpec(list("abcde")))
    total = shares["ce_weight"] * task.loss(given.student.logits, given.batch)
    assert_golden(
        total + shares["kd_weight"] * loss_of("aver", given, temperature=shares["tau"]), "kd_with_ce", precision
    )


@pytest.mark.parametrize("entry", ["dkd", "dkd_target_part", "dkd_non_target_part"])
def test_dkd(precision, entry):
    options = {
        "dkd_alpha": parameters(entry)["alpha"],
        "dkd_beta": parameters(entry)["beta"],
        "temperature": tau(entry),
    }
    assert_golden(loss_of("aver", with_first_teacher(precision), divergence="dkd", **options), entry, precision)


@pytest.mark.parametrize("entry", ["logit_std_kd", "logit_std_kd_tau4"])
def test_standardised_logits(precision, entry):
    assert_golden(
        loss_of("aver", with_first_teacher(precision), standardise=True, temperature=tau(entry)), entry, precision
    )


@pytest.mark.parametrize("entry", ["dist", "dist_tau1", "dist_inter_part", "dist_intra_part"])
def test_dist(precision, entry):
    options = {key: parameters(entry)[key] for key in ("beta", "gamma")}
    assert_golden(loss_of("dist", with_first_teacher(precision), temperature=tau(entry), **options), entry, precision)


def test_entropy_is_ebkd_scaled_to_add_up_to_1(precision):
    given = step(*logits(precision), LABELS)
    count = len(given.teachers)
    assert_golden(strategy("entropy", given).weights(given).T * (count - 1), "ebkd_weights", precision)
    loss = loss_of("entropy", given, temperature=tau("ebkd_loss_as_released"))
    assert_golden(loss * (count - 1) / count, "ebkd_loss_as_released", precision)


def test_camkd(precision):
    given = step(*logits(precision), LABELS)
    assert_golden(strategy("camkd", given).weights(given).T, "camkd_weights", precision)
    assert_golden(
        loss_of("camkd", given, temperature=tau("camkd_loss_weighted_mean")), "camkd_loss_weighted_mean", precision
    )


def with_features(precision):
    def output(who):
        named = {kind: GOLDEN["inputs"][f"{who}_{kind}"] for kind in ("map", "embedding")}
        features = {kind: torch.tensor(values, dtype=getattr(torch, precision)) for kind, values in named.items()}
        return kdkit.Output(features["embedding"], features)

    return kdkit.Step.of(output("student"), [output("teacher")])


@pytest.mark.parametrize(
    ("entry", "name", "options"),
    [("at", "attention", {}), ("at_paper", "attention", {"form": "paper"}), ("sp", "sp", {})],
)
def test_losses_on_maps(precision, entry, name, options):
    assert_golden(loss_of(name, with_features(precision), student="map", teacher="map", **options), entry, precision)


@pytest.mark.parametrize("entry", ["rkd", "rkd_distance", "rkd_angle"])
def test_rkd(precision, entry):
    options = {key: parameters(entry)[f"{key}_weight"] for key in ("distance", "angle")}
    assert_golden(
        loss_of("rkd", with_features(precision), student="embedding", teacher="embedding", **options), entry, precision
    )


@pytest.mark.parametrize("entry", ["nt_xent", "nt_xent_tau01"])
def test_nt_xent(precision, entry):
    views = torch.tensor(GOLDEN["inputs"]["view_a"] + GOLDEN["inputs"]["view_b"], dtype=getattr(torch, precision))
    task = kdkit.build_task({"use": "contrastive", **parameters(entry)}, kdkit.DataSpec([]))
    assert_golden(task.loss(views, kdkit.Batch.of(views)), entry, precision)
