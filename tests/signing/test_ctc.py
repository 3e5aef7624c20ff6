"""Continuous recognition, on sentences joined from the synthetic signer's clips."""

import itertools
import json
from pathlib import Path

import jiwer
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import kdkit
from kdkit.cli import main
from kdkit_skeleton.clips import read_packed
from kdkit_skeleton.continuous.task import CTC
from support.clips import pack, random_clip
from support.runs import TRAIN, alone, history, plan_of, refusal
from support.signing import packed_signs, recording

STUDENT = {"use": "signconv", "size": "s"}
LEARNING = {"epochs": 14, "batch_size": 8, "lr": 0.01, "warmup": 1, "device": "cpu", "validate_every": 7}
QUICK = {"use": "sentences", "path": "sentences.npz", "rate": 60}
SPEC = kdkit.DataSpec(["<blank>", "a", "b"])


def recipe(path, **changes):
    return {"data": {"use": "sentences", "path": str(path), "rate": 15}, "student": STUDENT, "train": TRAIN} | changes


@pytest.fixture(scope="module")
def sentences(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sentences")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.chdir(folder)
        main(["data", "join", packed_signs(folder / "signs.npz"), "--out", str(folder / "sentences.npz")])
    return folder / "sentences.npz"


@pytest.fixture(scope="module")
def result(sentences, sign_run):
    teachers = {"a": STUDENT | {"seed": 1, "train": LEARNING}}
    student = STUDENT | {"checkpoint": str(sign_run / "student.safetensors")}
    taught = {"teachers": teachers, "logits": {"use": "aver", "temperature": 2}, "student": student}
    deploy = [{"use": use, "check_samples": 0} for use in ("onnxruntime", "tensorrt", "openvino")]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(sentences.parent)
        return kdkit.run(
            recipe(sentences, **taught, train=LEARNING | {"views": 7}, deploy=deploy), out=Path.cwd() / "run"
        )


def test_a_split_s_sentences_are_made_of_its_own_clips_in_the_labelled_order(sentences):
    signs, joined = read_packed(sentences.with_name("signs.npz")), read_packed(sentences)
    used = []
    for name, label, split in zip(joined.ids, joined.labels, joined.splits, strict=True):
        rows = [signs.ids.tolist().index(clip) for clip in name.split("/")[2].split("+")]
        assert set(signs.splits[rows]) == {split}
        assert joined.classes[label].split() == [f"sign_{number}" for number in signs.labels[rows]]
        used += rows
    assert np.bincount(used).tolist() == [10] * len(signs.ids)


@pytest.mark.parametrize("held_out", ["train", "val", "test"])
def test_missing_splits_are_cut_before_joining_as_a_classifiers_run_cuts_them(cli, held_out):
    path = pack(splits=["train"] * 21 + [held_out] * 3)
    assert cli("data", "join", path, "--uses", 3).code == 0
    signs, joined = (
        plan_of(alone(data={"use": "keypoints", "path": path})),
        plan_of(recipe("sentences.npz", data=QUICK)),
    )
    for split, rows in joined.data.rows.items():
        used = {clip for name in joined.data.source.samples.ids[rows] for clip in name.split("/")[2].split("+")}
        assert used == set(signs.data.source.samples.ids[signs.data.rows[split]]) != set()


def test_it_learns_from_stored_outputs_and_deploys_everywhere_for_any_length(result):
    assert result["data"]["synthetic"] and result["views"] == 7
    assert result["student"]["test"]["wer"] < 0.3
    first, *_, last = (record["logits.aver.distance/a"] for record in history(result))
    assert last < first / 3
    assert [entry["agreement"] for entry in result["deploy"]] == [1, 1, 1]
    assert result["deploy"][0]["val"] == pytest.approx(result["student"]["val"])

    predictor = kdkit.Predictor(Path(result["run"], "deploy/onnxruntime"))
    for order in ([2], [3, 0, 1, 2] * 5):
        frames, spans = recording(order, signer=3)
        glosses = predictor.predict({"keypoints": frames[::2], "fps": 15})["glosses"]
        assert [gloss["label"] for gloss in glosses] == [f"sign_{number}" for number in order]
        assert all(start - 0.5 < g["time"] < end + 0.5 for g, (start, end) in zip(glosses, spans, strict=True))


def test_a_ctc_bundle_streams(result, cli):
    order = [3, 0, 1, 2, 2] * 2
    frames, spans = recording(order, signer=3)
    np.savez("talk.npz", keypoints=frames, fps=30)
    done = cli("stream", Path(result["run"], "deploy/onnxruntime"), "talk.npz", "--json")
    events = [json.loads(line) for line in done.out.splitlines()]
    assert [event["label"] for event in events] == [f"sign_{number}" for number in order]
    assert all(event["reported"] <= end + 0.5 for event, (_, end) in zip(events, spans, strict=True))


def test_a_table_of_clips_and_glosses_is_scored_by_their_names(result):
    """It has only some of the run's glosses, so they are numbered differently."""
    for name, order in {"one": [3, 2], "two": [2, 3, 2]}.items():
        np.save(f"{name}.npy", recording(order, signer=3)[0])
    table = "Clip;Glosses;Split\n\none;sign_3  sign_2;test\ntwo;sign_2 sign_3 sign_3;test\n"
    Path("table.csv").write_text(table, encoding="utf-8")
    scores = kdkit.evaluate(result["run"], ["data.path=table.csv"])["scores"]["student"]["test"]
    assert (scores["wer"], scores["sentence_accuracy"]) == (pytest.approx(1 / 5), 0.5)


@pytest.mark.parametrize("model", ["signconv", "stagcn"])
def test_padding_changes_no_output(sentences, model):
    plan = plan_of(recipe(sentences, student={"use": model, "size": "s"}))
    module, padded = plan.student().bare().eval(), plan.data.plain(np.arange(3)).inputs
    for sentence in padded.split(1):
        length = -(-int(sentence[0, -1].flatten(1).any(1).sum()) // 8) * 8
        own = module(sentence[:, :, :length])
        longer = module(torch.cat([sentence, torch.zeros_like(sentence)], 2))
        torch.testing.assert_close(longer[..., : own.shape[2]], own)
        assert longer[..., own.shape[2] :].argmax(1).eq(0).all()


def test_the_loss_is_the_sum_over_every_alignment():
    logits = torch.randn(1, 3, 4)
    odds, chance = logits[0].softmax(0), 0
    for path in itertools.product(range(3), repeat=4):
        if [index for index, _ in itertools.groupby(path) if index] == [1, 1]:
            chance += odds[path, range(4)].prod()
    loss = CTC(CTC.Options(), SPEC).loss(logits, kdkit.Batch.of(logits, torch.tensor([[1, 1, 0]])))
    assert loss.item() == pytest.approx(-chance.log().item(), rel=1e-5)


words = st.lists(st.integers(1, 2), max_size=6)


@given(st.lists(st.tuples(words, words.filter(len)), min_size=1, max_size=4))
def test_the_word_error_rate_is_jiwers(pairs):
    task = CTC(CTC.Options(), SPEC)
    said = [task.decode(np.eye(3)[[0, *(step for word in one for step in (word, word, 0))]].T) for one, _ in pairs]
    targets = np.array([meant + [0] * (6 - len(meant)) for _, meant in pairs])
    expected = jiwer.wer(*([" ".join(map(str, pair[side])) for pair in pairs] for side in (1, 0)))
    assert task.metrics(said, targets)["wer"] == pytest.approx(expected)
    assert task.answers(said, targets)["score"].mean() == pytest.approx(1 - expected)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"student": "ctrgcn"}, "classifies whole clips"),
        ({"deploy": "ncnn"}, "samples keep their own"),
        ({"task": "classification"}, "sentences are for the task `ctc`"),
        ({"data": {"use": "synthetic_signs", "classes": 2, "signers": 3}, "task": "ctc"}, "data.use=sentences"),
    ],
)
def test_what_cannot_work_is_refused_before_training(sentences, changes, words):
    assert words in refusal(recipe(sentences) | changes)
    assert not Path("runs").exists()


def test_a_sentence_too_quick_for_the_students_steps_is_refused():
    path = pack(clips=[random_clip(seed, 31) for seed in range(24)], classes=["a b", "a", "a a b b"], fps=30)
    assert "clip2 has more glosses than the student has steps for it. Raise data.rate to 23" in refusal(recipe(path))
