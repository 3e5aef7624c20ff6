"""Labels, splits and signers as data sets publish them; AUTSL's two routes; and the `data` commands."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import kdkit
from kdkit_skeleton.layouts import SIGN27
from kdkit_skeleton.reading.labels import Labels
from support.clip_files import WRITERS, annotation, looped, signing, write_sam_slr
from support.clips import inputs, open_source, pack
from support.runs import alone, plan_of, refusal, shared

GLOSSES = ["book", "drink", "çay"]
IDS = [f"{7060 + number:05}" for number in range(9)]
SPLITS = ["train"] * 3 + ["val"] * 3 + ["test"] * 3
EXPECTED = [(GLOSSES[number % 3], split) for number, split in enumerate(SPLITS)]


def recipe(path="clips", **keys):
    return alone(data={"use": "keypoints", "path": str(path), "frames": 8, **keys})


def write(name, text):
    Path(name).write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8", newline="")


@pytest.fixture
def clips():
    Path("clips").mkdir()
    for number, name in enumerate(IDS):
        np.save(f"clips/{name}.npy", 300 * signing(number))


def labelled(path="clips", **options):
    source = open_source(path, **options)
    return [
        (source.spec.classes[label], split)
        for label, split in zip(source.samples.targets, source.samples.splits, strict=True)
    ]


def table(header, row, separator=","):
    return "\r\n".join([header, *(separator.join(row(n)) for n in range(9))]) + "\r\n"


LAYOUTS = {
    "a table": lambda: write("clips/labels.csv", table("file,label,split", lambda n: (f"{IDS[n]}.mp4", *EXPECTED[n]))),
    "a spreadsheet's": lambda: write(
        "clips/Labels.CSV",
        "\ufeffMy signs;;\r\n\r\n"
        + table("Split;Video ID;GLOSS", lambda n: (SPLITS[n].title(), str(int(IDS[n])), GLOSSES[n % 3]), ";"),
    ),
    "AUTSL's": lambda: [
        write("clips/SignList_ClassId_TR_EN.csv", "ClassId,TR,EN\n0,book,a\n1,drink,b\n2,çay,c\n"),
        *(
            write(f"clips/{name}_labels.csv", "".join(f"{IDS[3 * part + n]},{n}\r\n" for n in range(3)))
            for part, name in enumerate(["train", "validation", "test"])
        ),
    ],
    "WLASL's glosses": lambda: write(
        "clips/asl.json",
        [
            {
                "gloss": g,
                "instances": [{"video_id": IDS[n], "split": SPLITS[n], "signer_id": n} for n in range(k, 9, 3)],
            }
            for k, g in enumerate(GLOSSES)
        ],
    ),
    "WLASL's actions": lambda: [
        write("clips/nslt.json", {IDS[n]: {"subset": SPLITS[n], "action": [n % 3, 1, 50]} for n in range(9)}),
        write("clips/wlasl_class_list.txt", "0\tbook\n1\tdrink\n2\tçay\n3\tnever used\n"),
    ],
    "Kaggle's": lambda: [
        write("clips/map.json", {gloss: number for number, gloss in enumerate(GLOSSES)}),
        write(
            "clips/all.csv",
            table("path,participant_id,sign,set", lambda n: (f"files/{IDS[n]}.parquet", str(n), *EXPECTED[n])),
        ),
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_of_labels_gives_the_same_data(clips, layout):
    LAYOUTS[layout]()
    assert labelled() == EXPECTED
    assert open_source("clips").spec.classes == GLOSSES


def test_folders_a_table_as_the_path_and_a_pickle_of_annotations_do_too(clips):
    for name, (gloss, split) in zip(IDS, EXPECTED, strict=True):
        Path("sorted", split, gloss).mkdir(parents=True)
        shutil.copy(f"clips/{name}.npy", Path("sorted", split, gloss))
    assert sorted(labelled("sorted")) == sorted(EXPECTED)
    LAYOUTS["a table"]()
    assert labelled("clips/labels.csv") == EXPECTED
    entries = [annotation(signing(n), frame_dir=name, label=np.int64(n % 3)) for n, name in enumerate(IDS)]
    Path("all.pkl").write_bytes(
        pickle.dumps(
            {"split": {"xsub_train": IDS[:3], "xsub_val": IDS[3:6], "xsub_test": IDS[6:]}, "annotations": entries}
        )
    )
    write("names.txt", "\n".join(GLOSSES))
    assert labelled("all.pkl", class_names="names.txt") == EXPECTED


def test_clips_without_a_label_and_labels_without_a_clip_are_counted_and_left_out(clips, capfd):
    LAYOUTS["WLASL's glosses"]()
    Path(f"clips/{IDS[8]}.npy").rename("clips/stray.npy")
    data = plan_of(recipe()).data
    messages = capfd.readouterr().err
    assert "Clips with no label: 1 (stray.npy)" in messages and f"Labels with no clip: 1 ({IDS[8]})" in messages
    assert [len(rows) for rows in data.rows.values()] == [3, 3, 2]
    assert plan_of(recipe(unlabelled=True)).data.summary()["unlabelled"] == 1


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            {"l.csv": "07060,0\n07061,5\n07062,1", "classes.txt": "a\nb"},
            "07061.npy: its label '5' is not in clips/classes.txt",
        ),
        (
            {"train.csv": "07060,a\n07061,a", "test.csv": "07060,a\n07062,a"},
            "07060 has another label or split in clips/test.csv:1",
        ),
        ({"l.csv": "file,colour\n07060,a"}, "needs the columns `file` and `label`"),
        ({"a.json": {"07060": {"action": [1]}}, "b.json": {"07060": {"action": [1]}}}, "choose one with data.labels"),
        ({"a.json": [{"gloss": "a", "instances": [{}]}]}, "an entry lacks 'video_id'"),
        ({"a.json": '[{"gloss": "a", "inst'}, "a.json: it is cut short"),
        ({}, "none of the 9 clips in clips has a label"),
    ],
)
def test_faulty_labels_are_refused_with_their_cause(clips, files, cause):
    for name, content in files.items():
        write(f"clips/{name}", content)
    assert cause in refusal(recipe())


def test_the_real_label_files():
    folder, found = shared("samples/keypoints"), {}
    for file in [*folder.glob("autsl-csv/*"), *folder.glob("wlasl-json/*"), *folder.glob("kaggle-islr/*.json")]:
        labels = found[file.stem] = Labels()
        labels.add_document(json.loads(file.read_bytes()), file.name) if file.suffix == ".json" else labels.add_table(
            file.read_bytes(), file.name
        )
    assert {name: (len(labels.rows), sum(map(len, labels.class_names.values()))) for name, labels in found.items()} == {
        "train_labels": (28142, 0),
        "validation_labels": (4418, 0),
        "test_labels": (3742, 0),
        "SignList_ClassId_TR_EN": (0, 226),
        "asl100": (2038, 0),
        "nslt_100": (2038, 0),
        "wlasl_class_list": (0, 2000),
        "sign_to_prediction_index_map": (0, 250),
    }
    assert {row.split for row in found["validation_labels"].rows} == {"val"}


def by_signer():
    for number in range(40):
        Path("clips", GLOSSES[number % 2]).mkdir(parents=True, exist_ok=True)
        np.save(Path("clips", GLOSSES[number % 2], f"p{number // 4}_{number}.npy"), 300 * signing(number))


def test_a_pattern_finds_the_signers_and_the_splits_that_are_cut_keep_them_apart():
    by_signer()
    result = kdkit.run(recipe(signer_pattern=r"p(\d+)_"))
    data = plan_of(recipe(signer_pattern=r"p(\d+)_")).data
    train, val, test = (set(data.source.samples.groups[rows]) for rows in data.rows.values())
    assert val and test and len(train | val | test) == len(train) + len(val) + len(test) == 10
    assert result["data"]["caveats"] == []
    assert kdkit.evaluate(result["run"])["scores"]["student"] == {s: result["student"][s] for s in ("val", "test")}
    assert "finds no signer" in refusal(recipe(signer_pattern=r"q(\d+)"))


def test_unknown_signers_put_a_warning_beside_every_score(cli):
    by_signer()
    write("r.yaml", recipe())
    assert "scores may be inflated" in cli("run", "r.yaml", "--out", "run").out
    assert "scores may be inflated" in cli("eval", "run").out


def sam_slr_folder(clips, labels, splits, folder="sam"):
    """With the traps that the real one has."""
    names = np.array([f"signer{['train', 'val', 'test'].index(split)}_sample{n}" for n, split in enumerate(splits)])
    parts = {
        split: np.flatnonzero(np.isin(splits, split.split("_"))) for split in ("train", "val", "test", "train_val")
    }
    files = {"val": "val_gt.pkl", "test": "test_labels_pseudo.pkl", "train_val": "train_val_labels.pkl"}
    for split, rows in parts.items():
        write_sam_slr(
            folder,
            split,
            names[rows],
            (labels[rows] + (split == "test")) % 50,
            [clips[row] for row in rows],
            files.get(split),
        )
    np.save(f"{folder}/train_data_bone.npy", np.zeros((1, 3, 150, 27, 1)))
    return names


def write_autsl_csvs(folder, names, labels, splits):
    for split, file in (("train", "train"), ("val", "validation"), ("test", "test")):
        write(
            f"{folder}/{file}_labels.csv",
            "".join(f"{n},{label}\r\n" for n, label, s in zip(names, labels, splits, strict=True) if s == split),
        )


def test_sam_slr_placeholders_are_never_scored_and_its_train_val_files_never_trained_on(capfd):
    splits, labels = np.array(["train"] * 12 + ["val"] * 3 + ["test"] * 3), np.arange(18) % 3
    names = sam_slr_folder([signing(n) for n in range(18)], labels, splits)
    data = plan_of(recipe("sam")).data
    assert "are placeholders" in capfd.readouterr().err
    used = {split: set(data.source.samples.ids[rows]) for split, rows in data.rows.items()}
    assert (used["val"], used["train"] | used["test"]) == (set(names[12:15]), set(names[:12]))
    write_autsl_csvs("sam", names, labels, splits)
    assert sorted(labelled("sam")) == sorted(zip(map(str, labels), splits, strict=True))
    Path("sam/train_data_joint.npy").unlink()
    assert "Its train_val files hold the validation set" in refusal(recipe("sam"))


def test_the_autsl_recipe_runs_on_real_clips_by_both_routes():
    real = open_source(shared("data/include50/clips.npz")).clips
    rows = np.flatnonzero(real.labels < 4)
    clips = [
        real.raw(row)["keypoints"][:150, [real.joints.index(j) for j in SIGN27.joints]] * [16 / 9, 1] for row in rows
    ]
    labels, splits = real.labels[rows], real.splits[rows]
    names = sam_slr_folder(clips, labels, splits)
    for name, clip, split in zip(names, clips, splits, strict=True):
        Path("videos", split).mkdir(parents=True, exist_ok=True)
        WRITERS["wholebody"](f"videos/{split}/{name}", clip)
    small = [
        "data.frames=8",
        "teachers.sl=null",
        "teachers.td=null",
        "teachers.ctr.width=0.25",
        "student.size=s",
        "deploy=null",
        "features=null",
    ]
    small += [
        "teachers.ctr.train={epochs: 3, optimizer: adamw, lr: 0.003}",
        "teachers.ctr.expect=0",
        "train={epochs: 12, batch_size: 16, optimizer: adamw, lr: 0.005}",
        "baseline=false",
    ]
    prepared = []
    for folder in ("sam", "videos"):
        write_autsl_csvs(folder, names, labels, splits)
        source = open_source(folder)
        prepared.append(
            inputs(
                source,
                np.argsort(
                    source.samples.ids
                    if folder == "sam"
                    else [i.split("/")[1].split("_color")[0] for i in source.samples.ids]
                ),
            )
        )
        result = kdkit.run("magkd_autsl", [f"data.path={folder}", *small])
        assert [result["data"][split] for split in ("train", "val", "test")] == [
            (splits == s).sum() for s in ("train", "val", "test")
        ]
        assert result["student"]["test"]["top1"] > 0.5
    torch.testing.assert_close(*prepared, atol=1e-4, rtol=0)


def official_input(sample, stream):
    """SAM-SLR's feeder at evaluation, from its description."""
    parents, x = SIGN27.parents(), sample[..., 0].astype(float)
    if stream.startswith("bone"):
        x = np.stack([x[..., v] - (0 if parent is None else x[..., parent]) for v, parent in enumerate(parents)], 2)
    if stream.endswith("motion"):
        x = np.concatenate([np.diff(x, axis=1), np.zeros((3, 1, 27))], 1)
    x[:2, :, : 27 if stream == "joint" else 1] -= x[:2, :, :1].mean(1, keepdims=True)
    return x


@pytest.mark.parametrize("stream", ["joint", "bone", "joint_motion", "bone_motion"])
def test_an_official_slgcn_checkpoint_is_given_its_own_feeders_input(stream):
    clips = [np.nan_to_num(signing(n, 20 + n), nan=0.9) * 0.6 for n in range(6)]
    write_sam_slr("sam", "train", map(str, range(6)), [0, 1] * 3, clips)
    block = {"use": "slgcn", "width": 0.25, "streams": [stream]}
    state = kdkit.build_model(block, kdkit.DataSpec(["0", "1"], {"layout": "sign27"})).bare().state_dict()
    torch.save(
        {f"module.{key}": value for key, value in (state | {"l1.gcn1.eyes": torch.ones(1)}).items()}, "official.pt"
    )
    plan = plan_of(recipe("sam") | {"teachers": {"sl": block | {"checkpoint": "official.pt"}}, "logits": "aver"})
    teacher, seen = plan.live_teacher("sl", None), []
    teacher.network.bare().streams.register_forward_hook(lambda *call: seen.append(call[2]))
    teacher(teacher.data.plain(np.array([3])))
    np.testing.assert_allclose(seen[0][0], official_input(looped(clips[3]), stream), atol=0.01)

    # And a view is the student's, in other units: the same mirroring, turn and crop.
    ours, theirs = (data.viewed(np.array([3]), 1).inputs[0, :, 0, :, 0] for data in (plan.data, teacher.data))
    both = (ours[2] > 0) & (theirs[2] > 0)
    assert np.corrcoef(ours[:2, both].ravel(), theirs[:2, both].ravel())[0, 1] > 0.99


def test_inspect_reports_and_draws(cli):
    copies = [300 * signing(seed % 20) for seed in range(24)]
    pack(clips=copies, signers=np.arange(24) % 6)
    found = json.loads(cli("data", "inspect", "clips.npz", "--json").out)
    assert (found["clips"], found["classes"]["üç"], found["shared_signers"]["train and val"]) == (
        {"train": 12, "val": 6, "test": 6},
        8,
        3,
    )
    assert found["duplicates_across_splits"][0] == ["clip0 (train)", "clip20 (val)"]
    assert (found["missing"]["left_hand_wrist"], found["missing"]["nose"], found["frames"]["most"]) == (0.25, 0, 12)
    assert Image.open(found["drawing"]).n_frames > 1
    assert "Duplicates across splits: 4" in cli("data", "inspect", "clips.npz").out
    assert Path("clips-2.gif").exists()
    assert "aspcet: unknown key; did you mean 'aspect'?" in cli("data", "inspect", "clips.npz", "aspcet=1").err


def test_inspect_finds_the_real_duplicates(cli):
    found = json.loads(cli("data", "inspect", shared("data/wlasl300-hands"), "--json").out)
    assert (found["layout"], found["duplicates_across_splits"][0]) == ("hands20", ["05731 (train)", "41448 (test)"])


def test_pack_writes_a_mapped_file_with_the_same_data_and_overwrites_nothing(clips, cli):
    LAYOUTS["WLASL's glosses"]()
    assert "Wrote 9 clips of 3 classes" in cli("data", "pack", "clips", "--out", "all.npz").out
    packed = open_source("all.npz")
    assert isinstance(packed.clips.keypoints, np.memmap) and labelled("all.npz") == EXPECTED
    assert torch.equal(inputs(packed, range(9)), inputs(open_source("clips"), range(9)))
    assert "must be a new .npz" in cli("data", "pack", "clips", "--out", "all.npz").err
    cli("data", "pack", pack("small.npz", save=np.savez_compressed), "--out", "mapped.npz")
    assert isinstance(open_source("mapped.npz").clips.keypoints, np.memmap)


def in_folders(*folders):
    for number, folder in enumerate(folders):
        Path("clips", folder).mkdir(parents=True, exist_ok=True)
        np.save(Path("clips", folder, "clip.npy"), 300 * signing(number))


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["car", "test", "train"], [("car", "train"), ("test", "train"), ("train", "train")]),
        (["test/train", "train/car", "train/test"], [("train", "test"), ("car", "train"), ("test", "train")]),
        (["Places/Train Station", "Things/Car"], [("Train Station", "train"), ("Car", "train")]),
        (["a/eval", "a/trainset", "b/trainset"], [("a", "val"), ("a", "train"), ("b", "train")]),
        (["a/signer1", "a/signer2", "b/signer1"], [("a", "train"), ("a", "train"), ("b", "train")]),
    ],
)
def test_a_sign_may_be_called_train_or_test(folders, expected):
    in_folders(*folders)
    write("clips/notes.txt", "recorded on Monday\nwith a phone")
    write("clips/meta.json", {"camera": "phone"})
    assert labelled() == expected


def test_folders_that_could_mean_two_things_are_refused_until_a_pattern_settles_them():
    in_folders("a/Ann", "a/Bob", "b/ann")
    Path("clips/b/ann").rename("clips/b/Ann")
    assert "set data.label_pattern" in refusal(recipe())
    assert [label for label, _ in labelled(label_pattern="^([^/]+)/")] == ["a", "a", "b"]
    shutil.rmtree("clips")
    in_folders("learn/a", "test/b")
    assert "look like splits" in refusal(recipe())


def test_a_class_list_keeps_names_that_are_also_column_names_and_classes_without_clips():
    in_folders("0", "3")
    write("clips/classes.txt", "hello\nsign\nword\nthanks\nunused")
    assert (labelled(), len(open_source("clips").spec.classes)) == ([("hello", "train"), ("thanks", "train")], 4)


def test_a_row_never_takes_the_clip_of_a_held_out_split():
    in_folders("train", "test")
    shutil.copy("clips/test/clip.npy", "clips/test/3.npy")
    write("clips/test.csv", "file,label\nclip,a\n")
    write("clips/train.csv", "file,label\nclip,a\n3,b")
    samples = open_source("clips").samples
    assert dict(zip(samples.ids, samples.splits, strict=True)) == {
        "test/3.npy": "none",
        "test/clip.npy": "test",
        "train/clip.npy": "train",
    }


def test_a_files_name_gives_its_split_and_renaming_it_is_noticed(clips):
    for name, rows in (("train", IDS[:6]), ("test", IDS[6:])):
        write(f"{name}.csv", "".join(f"{clip},{n % 2}\n" for n, clip in enumerate(rows)))
    assert len(plan_of(recipe(labels=["train.csv", "test.csv"], test_share=0)).data.rows["test"]) == 3
    Path("test.csv").rename("more_train.csv")
    assert not len(plan_of(recipe(labels=["train.csv", "more_train.csv"], test_share=0)).data.rows["test"])
    Path("more_train.csv").rename("ground_truth.csv")
    assert "in no split, unlike the others" in refusal(recipe(labels=["train.csv", "ground_truth.csv"]))
    Path("pickles").mkdir()
    for number, split in enumerate(["test", "train"]):
        Path(f"pickles/{split}.pkl").write_bytes(
            pickle.dumps([annotation(signing(number), frame_dir=f"v{number}", label=number)])
        )
    assert labelled("pickles") == [("0", "test"), ("1", "train")]


def test_one_signer_is_one_however_it_is_written_and_an_empty_numbered_clip_is_named(clips):
    write("clips/l.csv", table("file,label,person", lambda n: (IDS[n], "a", ["Ann", "ann", "1", "01", "1.0"][n % 5])))
    assert len(set(open_source("clips").samples.groups)) == 2
    np.save(f"clips/{IDS[0]}.npy", np.array([]))
    assert f"{IDS[0]}.npy: it has 0 frames" in refusal(recipe())


def test_a_title_never_shifts_the_names_of_a_class_list():
    in_folders("0", "1")
    write("clips/lengths.csv", "0/clip.npy,20\n1/clip.npy,21")
    write("clips/classes.txt", "ASL signs\nbook\ndrink")
    assert "If 'ASL signs' is a title, remove it" in refusal(recipe())
    write("clips/classes.txt", "class\nbook\ndrink\nunused")
    assert labelled() == [("book", "train"), ("drink", "train")]
    write("clips/train.txt", "0/clip.npy 20 0\n1/clip.npy 21 1")
    Path("clips/classes.txt").unlink()
    assert "several numbers" in refusal(recipe())


def test_files_beside_packed_clips_are_counted(capsys):
    in_folders("later")
    shutil.copy(pack(), "clips/clips.npz")
    open_source("clips")
    assert "Left out beside it: 1 (later)." in capsys.readouterr().err
