"""Every file, clip and row is counted, and a key that would do nothing is refused."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import kdkit
from support.clip_files import WRITERS, annotation, signing
from support.clips import open_source, pack

NAMES = [f"clip{number}" for number in range(6)]


def write_clips(form, folder="clips"):
    Path(folder).mkdir()
    for number, name in enumerate(NAMES):
        WRITERS[form](f"{folder}/{name}", signing(number))
    rows = "".join(f"{name},{'ab'[number % 2]},p{number}\n" for number, name in enumerate(NAMES))
    Path(folder, "labels.csv").write_text("file,label,signer\n" + rows, encoding="utf-8")
    return folder


def test_each_command_says_what_was_found_used_and_left_out(cli, capfd):
    write_clips("csv")
    Path("clips/clip5.csv").rename("clips/stray.csv")
    Path("clips/photo.png").write_bytes(b"")
    Path("clips/README.txt").write_text("Recorded on Monday", encoding="utf-8")
    Path("clips/meta.json").write_text('{"camera": "phone"}', encoding="utf-8")
    lines = [
        "Files: 10 found, 7 used, 3 left out",
        "Files in no format that is read: 1 (photo.png)",
        "Not read as labels: 1 (README.txt)",
        "Neither keypoints nor labels in any form that is read: 1 (meta.json)",
        "Clips: 6 found, 5 used, 1 left out",
        "Clips with no label: 1 (stray.csv)",
        "Rows of labels: 6 found, 5 used, 1 left out",
        "Labels with no clip: 1 (clip5)",
    ]
    open_source("clips")
    said = [capfd.readouterr().err, cli("data", "inspect", "clips").out]
    for text in (*said, cli("new", "recipe", "--data", "clips", "--out", "r.yaml").err):
        assert [line for line in lines if line not in text] == []


def test_a_label_file_that_another_replaces_and_an_empty_table_are_counted(cli):
    write_clips("csv")
    Path("clips/clip0.csv").write_bytes(b"")
    Path("mine.csv").write_text("take,meaning\nclip1,x\nclip2,y\n", encoding="utf-8")
    keys = ["labels=mine.csv", "file_column=take", "label_column=meaning"]
    found = json.loads(cli("data", "inspect", "clips", *keys, "--json").out)
    assert (found["classes"], found["skipped"]) == ({"x": 1, "y": 1}, {"clip0.csv": "the file is empty"})
    assert (found["files"]["found"], list(found["files"]["left_out"].values())) == (8, [["labels.csv"]])


@pytest.mark.parametrize(
    "option",
    [
        {"joints": ["wholebody"]},
        {"channels": ["x", "y"]},
        {"aspect": 1.5},
        {"fps": 30},
        {"protocol": "xsub"},
        {"signer_pattern": r"clip(\d)"},
    ],
    ids=lambda option: next(iter(option)),
)
def test_a_key_with_no_effect_is_refused(option):
    for path in (write_clips("pose"), pack(fps=25)):
        with pytest.raises(kdkit.KdkitError, match=f"data.{next(iter(option))} has no effect"):
            open_source(path, **option)


def test_a_runs_key_is_refused_by_a_command_that_ignores_it(cli):
    assert "`frames` is for a run" in cli("data", "pack", pack(), "frames=8", "--out", "new.npz").err


@pytest.mark.parametrize(("train", "held_out", "protocol"), [("x{}_train", "x{}_val", "x2"), ("train{}", "test{}", 2)])
def test_one_of_pyskls_protocols_is_chosen(train, held_out, protocol, capfd):
    lists = {train.format(1): NAMES[:4], held_out.format(1): NAMES[4:]}
    lists |= {train.format(2): NAMES[3:], held_out.format(2): [*NAMES[:2], "gone"]}
    entries = [annotation(signing(n, 7), frame_dir=name, label=n % 2) for n, name in enumerate(NAMES)]
    Path("all.pkl").write_bytes(pickle.dumps({"split": lists, "annotations": entries}))
    with pytest.raises(kdkit.KdkitError, match=rf"in 2 ways, .* or {protocol}; choose one with `data\.protocol`"):
        open_source("all.pkl")
    with pytest.raises(kdkit.KdkitError, match="its protocols are"):
        open_source("all.pkl", protocol="xset")
    samples = open_source("all.pkl", protocol=protocol).samples
    assert samples.ids[np.asarray(samples.splits) == "train"].tolist() == NAMES[3:]
    said = capfd.readouterr().err
    assert "Clips: 6 found, 5 used, 1 left out" in said and "with no annotation: 1 (gone)" in said
