"""Probabilities are never taught as logits."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import kdkit
from support import own_code
from support.runs import history, on_points, refusal, shared


class Ending(nn.Module):
    def __init__(self, after):
        super().__init__()
        self.after = after

    def forward(self, x):
        return self.after(5 * x[:, :3])


def first_loss(teacher, data=None, **keys):
    result = kdkit.distill(nn.Linear(6, 3), teacher, data or own_code.points(), epochs=1, lr=1e-9, **keys)[1]
    return history(result)[0]["loss.logits.aver"]


def seeded_loss(teacher, data=None, **keys):
    torch.manual_seed(0)
    return first_loss(teacher, data, **keys)


@pytest.mark.parametrize(
    "after",
    [
        lambda z: z[:, :, None].softmax(1).flatten(1),
        lambda z: z.exp() / z.exp().sum(1, keepdim=True),
        lambda z: z.log_softmax(1).exp(),
        lambda z: z.softmax(1) + z.softmax(1),
        lambda z: torch.cat([z, z + 1], 1).softmax(1)[:, :3],
        lambda z: 100 * z.softmax(1),
        lambda z: z.softmax(1) + 0.5 * z.softmax(1),
        lambda z: torch.from_numpy(z.softmax(1).numpy()),
        lambda z: 1 / (1 + (-z).exp()),
    ],
)
def test_a_teacher_of_classes_teaches_its_logits(after):
    assert seeded_loss(Ending(after)) == pytest.approx(seeded_loss(Ending(lambda z: z)), rel=1e-3)


@pytest.mark.parametrize(
    "after", [torch.sigmoid, nn.LogSigmoid(), lambda z: 100 * z.sigmoid(), lambda z: (1 + (z / 2).tanh()) / 2]
)
def test_a_teacher_of_labels_teaches_its_logits(after):
    losses = [seeded_loss(Ending(f), own_code.flags(), task="multilabel") for f in (after, lambda z: z)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-2)


def test_a_sum_of_sigmoids_is_refused():
    with pytest.raises(kdkit.KdkitError, match="every label to every sample"):
        first_loss(Ending(lambda z: z.sigmoid() + (z + 1).sigmoid()), own_code.flags(), task="multilabel")


def test_a_teacher_of_rare_labels_teaches_its_logits():
    losses = [
        seeded_loss({"factory": Ending(after), "expect": 0}, own_code.flags(), task="multilabel")
        for after in (lambda z: 1 / (1 + (3 - z / 5).exp()), lambda z: z / 5 - 3)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_a_regression_table_teaches_its_predictions_and_not_the_truth_beside_them():
    heights = own_code.heights().tensors[1].tolist()
    rows = [f"train/{n},{height},{height + 1}" for n, height in enumerate(heights)]
    Path("scores.csv").write_text("\n".join(["id,height,pred", *rows]), encoding="utf-8")
    teacher, keys = {"use": "scores", "path": "scores.csv"}, {"task": "regression", "classes": ["height"], "epochs": 1}
    result = kdkit.distill(nn.Linear(6, 1), teacher, own_code.heights(), **keys)[1]
    assert result["teachers"]["teacher1"]["val"]["mae"] == pytest.approx(1)


def test_an_exported_program_that_ends_in_a_softmax():
    program = torch.export.export(Ending(lambda z: z.softmax(1)), (torch.zeros(5, 6),))
    assert seeded_loss({"factory": program, "pretrained": True}) == pytest.approx(seeded_loss(Ending(lambda z: z)))


def test_the_reported_score_is_that_of_the_returned_module():
    x = torch.randn(600, 6)
    y = (x[:, :3] + torch.tensor([2.0, 0, 0])).argmax(1)
    net = nn.Sequential(nn.Linear(6, 3), nn.BatchNorm1d(3), nn.Softmax(1))
    student, result = kdkit.distill(net, None, (x[:400], y[:400]), (x[400:], y[400:]), epochs=8, lr=0.1)
    assert result["student"]["val"]["top1"] == (student(x[400:]).argmax(1) == y[400:]).double().mean().item() > 0.8


@pytest.mark.parametrize("case", ["module_conv_softmax", "onnx_softmax_flatten", "onnx_softmax_fp16"])
def test_real_files_teach_as_their_controls_do(case, monkeypatch, tmp_path):
    monkeypatch.setenv("KDKIT_STORE", str(tmp_path / "store"))
    monkeypatch.chdir(shared(f"faults/files/{case}"))
    one, other = (history(kdkit.run(f"{name}.yaml", out=tmp_path / name))[0] for name in ("r", "control"))
    assert one["loss.logits.aver"] == pytest.approx(other["loss.logits.aver"], rel=1e-2)


def scores_table(header, row, footer=""):
    lines = [
        row.format(n=n, id=f"train/{n}", **{name: 0.8 if n % 3 == k else 0.1 for k, name in enumerate("rgb")})
        for n in range(96)
    ]
    Path("scores.csv").write_text("\n".join([header, *lines, footer]), encoding="utf-8")
    return on_points(teachers={"t": {"use": "scores", "path": "scores.csv"}}, logits="aver")


@pytest.mark.parametrize(
    ("header", "row", "footer"),
    [
        ("Unnamed: 0,image_id,blue,green,red", "{n},{id},{b},{g},{r}", ""),
        ("id,red,green,blue,pred,seconds,note", "{id},{r},{g},{b},2,7.5,fine", ""),
        ("id,prob_blue,prob_red,prob_green,confidence", "{id},{b},{r},{g},0.8", ""),
        ("id,red,green,blue,p_red,p_green,p_blue", "{id},1,0,0,{r},{g},{b}", ""),
        ("id,filename,red,green,blue", "9{n},{id},{r},{g},{b}", ""),
        ("id,p0,p1,p2,label", "{id},{r},{g},{b},1", ""),
        ("id,red,green,blue", "{id},{r},{g},{b}", "total,32,32,32"),
    ],
)
def test_a_score_table_teaches_the_same_however_it_is_written(header, row, footer):
    plain = history(kdkit.run(scores_table("id,red,green,blue", "{id},{r},{g},{b}")))
    assert history(kdkit.run(scores_table(header, row, footer))) == plain


def test_a_row_that_holds_no_probabilities_is_refused():
    recipe = scores_table("id,red,green,blue", "{id},{r},{g},{b}")
    text = Path("scores.csv").read_text(encoding="utf-8")
    Path("scores.csv").write_text(text.replace("train/3,0.8,0.1,0.1", "train/3,0,0,0"), encoding="utf-8")
    assert "not for train/3" in refusal(recipe)


def test_numbered_columns_are_matched_to_numbered_classes_by_name():
    recipe = scores_table("id,0,1,2", "{id},{b},{r},{g}")
    recipe["data"] = recipe["data"] | {"classes": ["1", "2", "0"]}
    assert kdkit.run(recipe)["teachers"]["t"]["val"]["top1"] == 1


def test_pickled_scores_are_refused_with_the_way_to_convert_them():
    np.save("scores.npy", np.zeros((96, 3)))
    assert "np.savez" in refusal(on_points(teachers={"t": {"use": "scores", "path": "scores.npy"}}, logits="aver"))


def test_counts_of_votes_are_not_taken_for_logits():
    recipe = scores_table("id,red,green,blue", "{id},{r},{g},{b}")
    plain = history(kdkit.run(recipe))[0]["loss"]
    rows = [f"train/{n}," + ",".join(str((n + 1) * (8 if n % 3 == k else 1)) for k in range(3)) for n in range(96)]
    Path("scores.csv").write_text("\n".join(["id,red,green,blue", *rows]), encoding="utf-8")
    assert "counts of votes" in refusal(recipe)
    votes = history(kdkit.run(recipe, ["teachers.t.values=probabilities"]))[0]["loss"]
    assert votes == pytest.approx(plain, rel=1e-4)
