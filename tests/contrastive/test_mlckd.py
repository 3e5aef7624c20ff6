"""SimCLR, SEED and MLCKD, from their losses to a deployed encoder."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from torch.nn import functional as F

import kdkit
from kdkit.testing import check_strategy
from kdkit_contrastive.few_shot import labelled_subset
from kdkit_contrastive.mlckd import Mlckd
from kdkit_contrastive.probes import fit_probe, nearest_neighbours
from kdkit_contrastive.seed import Seed
from support.images import class_folders, write_image
from support.runs import (
    TINY_RESNET,
    TRAIN,
    entries,
    history,
    on_one_device_and_on_two,
    on_shapes,
    own,
    plan_of,
    refusal,
    same_weights,
    untrained,
    weights,
)

BRANCHES = {"head": {"branches": 2, "width": 16}}
QUICK = TRAIN | {"epochs": 2, "validate_every": 2}


def simclr(**changes):
    return on_shapes(task="contrastive", train=QUICK) | changes


def mlckd(teacher_run, **changes):
    teachers = {"a": {"use": "run", "path": teacher_run, "train": QUICK | {"freeze": "backbone"}} | BRANCHES}
    stage_2 = {"task": {"use": "contrastive", "weight": 0}, "features": "mlckd", "train": QUICK | {"views": 2}}
    return simclr(teachers=teachers, student=TINY_RESNET | BRANCHES) | stage_2 | changes


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("simclr"))
        return str(Path(kdkit.run(simclr(student=TINY_RESNET | {"width": 16}))["run"]).absolute())


def embeddings(width=6, turn=None):
    made = [
        torch.randn(8, width, dtype=torch.float64, generator=torch.Generator().manual_seed(n + width)) for n in range(2)
    ]
    final, level = (x.requires_grad_() if turn is None else x @ turn for x in made)
    return kdkit.Output(final, {"level1": level})


def loss_of(student, teachers, **options):
    step = kdkit.Step.of(student, teachers)
    return kdkit.build_strategy({"use": "mlckd", **options}, step.shapes)(step).value.item()


def by_hand(student, teacher, own_temperature, their_temperature):
    def odds(z, i, temperature):
        raised = [math.exp(F.cosine_similarity(z[i], z[j], 0).item() / temperature) for j in range(len(z)) if j != i]
        return [value / sum(raised) for value in raised]

    rows = [zip(odds(teacher, i, their_temperature), odds(student, i, own_temperature), strict=True) for i in range(8)]
    return sum(p * math.log(p / q) for row in rows for p, q in row) / 8


def test_stage_2_is_the_weighted_kl_of_similarities_averaged_over_teachers():
    student, teachers = embeddings(), [embeddings(4), embeddings(9)]
    terms = [
        3 * by_hand(student.features["level1"], t.features["level1"], 0.5, 0.2)
        + by_hand(student.logits, t.logits, 0.5, 0.2)
        for t in teachers
    ]
    options = {"temperature": 0.5, "teacher_temperature": 0.2}
    assert loss_of(student, teachers, level_weights=[3, 1], **options) == pytest.approx(sum(terms) / 2)
    assert loss_of(student, teachers[:1], levels="final", **options) == pytest.approx(
        by_hand(student.logits, teachers[0].logits, 0.5, 0.2)
    )


def test_it_is_zero_for_equal_embeddings_and_blind_to_rotation():
    turn = torch.linalg.qr(torch.randn(6, 6, dtype=torch.float64))[0]
    assert loss_of(embeddings(), [embeddings(turn=turn)]) == pytest.approx(0, abs=1e-12)
    assert loss_of(embeddings(turn=turn), [embeddings(4)]) == pytest.approx(loss_of(embeddings(), [embeddings(4)]))


def test_seed_ranks_its_own_embedding_then_the_queue_and_then_enqueues():
    student, teacher = torch.randn(2, 4, 6)
    step = kdkit.Step.of(student, [teacher])
    seed = kdkit.build_strategy({"use": "seed", "queue": 5, "teacher_temperature": 0.1}, step.shapes)
    (queue,), ours, theirs = [buffer.clone() for buffer in seed.buffers()], F.normalize(student), F.normalize(teacher)
    anchors = [torch.cat([own[None], queue]) for own in theirs]
    terms = [
        -(a @ t / 0.1).softmax(0) @ (a @ s / 0.2).log_softmax(0) for a, s, t in zip(anchors, ours, theirs, strict=True)
    ]
    torch.testing.assert_close(seed(step).value, sum(terms) / 4)
    torch.testing.assert_close(next(seed.buffers()), torch.cat([theirs, queue[:1]]))


def test_both_keep_the_contract():
    check_strategy(Seed, queue=16)
    check_strategy(Mlckd, kdkit.Step.of(embeddings(), [embeddings(4)]))
    check_strategy(Mlckd, levels="final")


def test_branches_sit_on_the_stages_of_a_resnet_18_with_the_stated_blocks():
    student = plan_of(
        simclr(student={"use": "timm", "model": "resnet18", "head": {"branches": 3}, "input": {"size": 64}})
    ).student()
    assert list(student.head().reads) == ["layer1", "layer2", "layer3"]
    for branch, widths in zip(student.head().branches, [[64, 128, 256, 512], [128, 256, 512], [256, 512]], strict=True):
        blocks = sum(9 * a + 2 * a + a * b + 2 * b for a, b in zip(widths, widths[1:], strict=False))  # noqa: RUF007
        assert sum(p.numel() for p in branch.parameters()) == blocks + 513 * 512 + 513 * 128


def test_stage_1_trains_the_branches_alone_and_is_reused_and_stage_2_runs_on_stored_embeddings(pretrained):
    result = kdkit.run(mlckd(pretrained))
    before, after = weights({"run": pretrained}), weights(result, "teachers/a")
    assert all(torch.equal(value, after[key]) for key, value in before.items() if not key.startswith("fc."))
    stored = json.loads((entries("outputs")[0] / "fields.json").read_bytes())
    assert set(stored) == {"", "level1", "level2"}
    live = kdkit.run(mlckd(pretrained), ["train.views=live"])
    assert [r["loss"] for r in history(live)] == pytest.approx([r["loss"] for r in history(result)], rel=0.02)
    assert (len(entries("models")), same_weights(after, weights(live, "teachers/a"))) == (3, True)


def test_shuffling_the_training_labels_changes_no_trained_weight(pretrained):
    generator, runs = np.random.default_rng(0), []
    images, labels = generator.integers(0, 256, (40, 32, 32, 3), np.uint8), np.array([0] * 30 + list(range(1, 11)))
    for name, order in (("sorted", labels), ("shuffled", generator.permutation(labels))):
        np.savez(f"{name}.npz", x_train=images, y_train=order)
        runs.append(
            kdkit.run(mlckd(pretrained, data={"use": "images", "path": f"{name}.npz"}), ["train.validate_every=1"])
        )
    assert len(entries("models")) == 4
    assert all(same_weights(weights(runs[0], model), weights(runs[1], model)) for model in ("student", "teachers/a"))


def test_a_teacher_is_compared_by_its_projection_whatever_its_width_and_otherwise_by_its_features(pretrained):
    teachers = {"simclr": {"use": "run", "path": pretrained}, "classifier": untrained(own("Cnn", outputs=32))}
    student = TINY_RESNET | {"head": {"width": 32}}
    plan = plan_of(simclr(student=student, teachers=teachers, features={"use": "mlckd", "levels": "final"}))
    assert (plan.reads["simclr"], plan.profiles["simclr"].shape.logits) == ([], (128,))
    assert (plan.reads["classifier"], plan.profiles["classifier"].shape.logits) == (["pooled"], None)


def test_other_data_is_read_by_the_source_that_fits_it_and_gets_a_test_split(pretrained):
    class_folders(count=10)
    assert list(kdkit.evaluate(pretrained, data=["pets"])["sets"]["pets"]["scores"]["student"]) == ["val", "test"]


def test_similarities_span_the_ranks():
    student = {"use": "module", "factory": "support.own_code:cnn_without_batch_norm"}
    teachers = {"a": student | {"pretrained": True, "features_only": True}}
    recipe = simclr(student=student, teachers=teachers, features=[{"use": "mlckd", "levels": "final"}])
    recipe["train"] = QUICK | {"optimizer": "sgd", "batch_size": 14}
    one, two = on_one_device_and_on_two(recipe)
    torch.testing.assert_close(weights(two), weights(one), atol=2e-5, rtol=1e-3)


def test_a_flat_folder_without_labels_is_enough_and_other_sets_score_it(cli):
    for number in range(30):
        write_image(f"photos/{number}.jpg", (40 + 5 * number, 120, 200 - 5 * number), number, (32, 40))
    result = kdkit.run(simclr(data={"use": "images", "path": "photos"}))
    assert (result["metric"], result["data"]["classes"]) == ("retrieval", 0)
    class_folders("pets", ("train", "test"), 10)
    class_folders("few", ("train", "test"), 4)
    shots = ["task.few_shot=[0.5]", "task.repeats=2", "task.fine_tune={epochs: 6, batch_size: 4}"]
    sets = json.loads(cli("eval", result["run"], "--data", "pets", "--data", "few", *shots, "--json").out)["sets"]
    scores = sets["pets"]["scores"]["student"]["test"]
    assert min(scores["probe"], scores["knn"], scores["tuned_50%"], scores["scratch_50%"]) > 0.6
    assert (sets["few"]["data"]["test"], "tuned_50%_sd" in scores) == (12, True)
    assert "can be changed once a run is trained" in cli("eval", result["run"], "task.temperature=1").err


def test_few_shot_subsets_are_balanced_and_nested():
    rows, targets = np.arange(100, 400), np.repeat([0, 1, 2], 100)
    small, large = (labelled_subset(rows, targets, share, 1) for share in (0.05, 0.2))
    assert set(small) < set(large) != set(labelled_subset(rows, targets, 0.2, 2))
    assert np.bincount(targets[large - 100]).tolist() == [20] * 3


def test_the_probes_agree_with_scikit_learn():
    labels = torch.arange(300) % 3
    features = (torch.eye(5)[labels] + torch.randn(300, 5)) * torch.tensor([1, 10, 100, 1, 1]) + 7
    standard = ((features - features.mean(0)) / features.std(0, correction=0)).numpy()
    expected = LogisticRegression(alpha=0.01 * 300, tol=1e-8).fit(standard, labels).predict_proba(standard)
    probe = fit_probe((features, labels), (features, labels), 3, [0.01])
    np.testing.assert_allclose(probe(features).softmax(1), expected, atol=3e-3)
    voters = KNeighborsClassifier(7, metric="cosine", weights=lambda distance: np.exp((1 - distance) / 0.07))
    answers = nearest_neighbours(torch.from_numpy(standard[:200]), labels[:200], torch.from_numpy(standard[200:]), 7)
    assert answers.tolist() == voters.fit(standard[:200], labels[:200]).predict(standard[200:]).tolist()


def test_the_backbone_alone_deploys_everywhere_and_the_probe_can_be_its_head(pretrained):
    deployers = [{"use": name, "check_samples": 0} for name in ("onnxruntime", "openvino", "ncnn", "tensorrt")]
    result = kdkit.run(mlckd(pretrained, deploy=deployers))
    assert all(bundle["agreement"] > 0.999 for bundle in result["deploy"])
    backbone, data = kdkit.load(result["run"])[:-1], plan_of(simclr()).data
    embedding = kdkit.Predictor(Path(result["run"], "deploy/onnxruntime")).predict(data.source.raw(0))["embedding"]
    np.testing.assert_allclose(embedding, backbone(data.plain(np.array([0])).inputs)[0].detach(), atol=1e-4)
    assert result["deploy"][0]["bytes"] < 4.5 * sum(parameter.numel() for parameter in backbone.parameters())
    with_probe = kdkit.deploy(result["run"], "onnxruntime", ["task.deploy=probe"])
    assert (with_probe["path"], with_probe["val"]["top1"]) == (
        "deploy/onnxruntime-2",
        result["student"]["val"]["probe"],
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"student": TINY_RESNET}, "the student has 0 branches and teacher 'a' 2"),
        ({"student": TINY_RESNET | {"head": {"branches": 5}}}, "`branches: 5` needs as many stages"),
        ({"data": {"use": "dataset", "train": "support.own_code:points"}}, "this data's are all the same"),
        ({"logits": "aver"}, "'aver' does not suit the task 'contrastive'"),
    ],
)
def test_what_cannot_work_is_refused(pretrained, changes, cause):
    assert cause in refusal(mlckd(pretrained) | changes)
