"""Images as people keep them."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import kdkit
from kdkit.store import decoded
from support.images import COLOURS, class_folders, write_image
from support.runs import TINY_RESNET, TRAIN, entries, on_shapes, plan_of, refusal

RAW = {"mean": [0, 0, 0], "std": [1, 1, 1]}


def recipe(path, task=None, **keys):
    return on_shapes(data={"use": "images", "path": str(path), **RAW, **keys}, task=task)


def read(path, **keys):
    """For each image, by its contents: its target and its split as given."""
    source = plan_of(recipe(path, **keys)).data.source
    samples, names = source.samples, np.array(source.spec.classes)
    targets = names[samples.targets].tolist() if samples.targets.ndim == 1 else samples.targets.tolist()
    return {source.raw(row).tobytes(): (targets[row], samples.splits[row]) for row in range(len(targets))}


def table(rows, header="path,label,split", separator=","):
    return "\n".join([header, *(separator.join(row) for row in rows)]) + "\n"


def test_every_layout_gives_the_same_samples():
    rows = class_folders(splits=("train", "Validation", "test"))
    spelt = {"train": "train", "Validation": "val", "test": "test"}
    pixels = [np.asarray(Image.open(Path("pets", file))) for file, _, _ in rows]
    expected = {image.tobytes(): (name, spelt[split]) for image, (_, name, split) in zip(pixels, rows, strict=True)}
    Path("pets/train/.DS_Store").write_bytes(b"")
    sources = ["pets", *(shutil.make_archive("folders", kind, ".", "pets") for kind in ("tar", "gztar", "zip"))]

    Path("beside.csv").write_text(table([(f"pets/{f}", n, s) for f, n, s in rows]), encoding="utf-8")
    messy = table([(n, Path(f).stem, s.upper()) for f, n, s in rows], "Pets of 2026\n\nClass;File Name;Split", ";")
    shutil.copytree("pets", "listed")
    Path("listed/labels.csv").write_text(messy + ";;\n", encoding="utf-8-sig", newline="\r\n")
    shutil.copytree("pets", "apart")
    for split in spelt:
        own = [(f.replace("/", "\\"), n) for f, n, s in rows if s == split]
        Path("apart", f"{split}.tsv").write_text(table(own, "", "\t"), encoding="utf-8")
    sources += ["beside.csv", "listed", "apart", shutil.make_archive("listed", "gztar", "listed")]

    arrays = {"classes": list(COLOURS)}
    for number, split in enumerate(("train", "val", "test")):
        arrays[f"x_{split}"] = np.stack(pixels[18 * number : 18 * (number + 1)]).transpose(0, 3, 1, 2) / 255
        arrays[f"{split}_labels"] = np.repeat([[0], [1], [2]], 6, axis=0)
    np.savez("arrays.npz", **arrays)
    for source in [*sources, "arrays.npz"]:
        assert read(source) == expected, source


@pytest.mark.parametrize(
    ("task", "header", "cells", "first"),
    [
        ("multilabel", "path,tags", ["b|a", "", "a"], [1, 1]),
        ("multilabel", "path,tags", ["\"['stop sign', 'a']\"", "['a']", "[]"], [1, 1]),
        ("classification", "path,label,is_valid", ["7.0,False", "7,True", "2,false"], "7"),
        ("classification", "path,label", ["Cat", "cat", "dog"], "Cat"),
        ("multilabel", "path,a,b", ["0,1", "1,1", "0,0"], [0, 1]),
        ("regression", "path,age,weight", ["3,0.5", "1,2", "4,1e1"], [3, 0.5]),
        ("regression", "path,label", ["3", "1", "4"], [3]),
    ],
)
def test_the_task_says_how_a_table_is_read(task, header, cells, first):
    rows = [(file, cells[number % 3]) for number, (file, _, _) in enumerate(class_folders())]
    Path("pets/table.csv").write_text(table(rows, header), encoding="utf-8")
    assert next(iter(read("pets", task=task).values()))[0] == first


def test_editing_an_image_that_a_table_lists_is_noticed():
    rows = class_folders()
    Path("t.csv").write_text(table([(f"pets/{f}", n) for f, n, _ in rows], "path,label"), encoding="utf-8")
    before = read("t.csv")
    assert write_image(Path("pets", rows[0][0]), (90, 90, 90)).tobytes() in read("t.csv").keys() - before.keys()


def test_all_bad_images_are_named_together():
    class_folders()
    Path("pets/cat/cat0.png").write_bytes(b"")
    Path("pets/dog/dog1.png").write_bytes(Path("pets/dog/dog1.png").read_bytes()[:200])
    Path("pets/owl/huge.bmp").write_bytes(b"BM" + struct.pack("<IIIIiiHH", 0, 0, 54, 40, 9000, 9000, 1, 24) + bytes(24))
    message = refusal(recipe("pets"))
    assert all(
        part in message
        for part in ("cat0.png: it is empty", "dog1.png: image file is truncated", "huge.bmp: it has more")
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\ncat/cat0.png,cat\ncat/gone.png,cat", "line 3: cat/gone.png is missing"),
        ("path,label\ncat/cat0.png,cat\ncat/cat0.png,dog", "more than once: cat/cat0.png"),
        ("path,label,split\ncat/cat0.png,cat,holdout", "line 2: 'holdout'"),
        ("path,breed,age\ncat/cat0.png,tabby,3", "any of breed, age"),
        ("path,label\ncat/cat0.png,tabby, striped", "more than 2 values on line 2"),
        ("", "is empty"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(text, cause):
    class_folders()
    Path("pets/t.csv").write_text(text, encoding="utf-8")
    assert cause in refusal(recipe("pets/t.csv"))


def test_folders_that_could_mislead_are_refused():
    class_folders(splits=("train", "test"))
    Path("pets/test/cat").rename("pets/test/Cats")
    assert "class folders that train lacks: Cats" in refusal(recipe("pets"))
    Path("pets/test").rename("pets/extra")
    assert "outside train, val and test: extra/Cats" in refusal(recipe("pets"))


def test_unlabelled_images_join_and_copies_of_held_out_ones_stay_out():
    class_folders(splits=("train", "val"))
    for number in range(5):
        write_image(f"more/{number}.jpg", (99, 99, 99), number)
    shutil.copy("pets/val/cat/catval0.png", "more")
    summary = plan_of(recipe("pets", unlabelled="more")).data.summary()
    assert (summary["train"], summary["unlabelled"], summary["val"]) == (23, 5, 18)


def test_past_the_disk_budget_images_are_decoded_on_demand(monkeypatch):
    class_folders()
    kept = plan_of(recipe("pets")).data.viewed(np.arange(9), 2).inputs
    shutil.rmtree(".kdkit")
    monkeypatch.setattr(decoded, "MOST_OF_FREE_DISK", 0)
    assert torch.equal(plan_of(recipe("pets")).data.viewed(np.arange(9), 2).inputs, kept)
    assert not (entries("data")[0] / "values.bin").exists()


def test_a_bundle_reads_image_files_of_any_size_mode_and_rotation(cli):
    class_folders(count=10)
    train = TRAIN | {"epochs": 8, "lr": 0.01}
    deploy = {"use": "onnxruntime", "check_samples": 0}
    run = kdkit.run(
        {"data": {"use": "images", "path": "pets"}, "student": TINY_RESNET, "train": train, "deploy": deploy}
    )["run"]
    write_image("big.jpg", COLOURS["owl"], shape=(900, 600))
    Image.open("pets/dog/dog0.png").convert("RGBA").save("clear.PNG")
    Path("broken.jpg").write_bytes(b"\xff\xd8")
    done = cli("predict", f"{run}/deploy/onnxruntime", "big.jpg", "broken.jpg", "clear.PNG")
    assert ([line.split()[1] for line in done.out.splitlines()], done.code) == (["owl", "dog"], 2)

    upright, exif = Image.open("pets/dog/dog0.png"), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save("sideways.png", exif=exif)
    assert np.array_equal(kdkit.decode_image("sideways.png"), upright)


def test_a_torchvision_set_by_name():
    raw, generator = Path("data/MNIST/raw"), np.random.default_rng(0)
    raw.mkdir(parents=True)
    for prefix, count in (("train", 40), ("t10k", 10)):
        images = struct.pack(">IIII", 2051, count, 28, 28) + generator.bytes(count * 784)
        (raw / f"{prefix}-images-idx3-ubyte").write_bytes(images)
        (raw / f"{prefix}-labels-idx1-ubyte").write_bytes(
            struct.pack(">II", 2049, count) + bytes(range(10)) * (count // 10)
        )
    data = plan_of(on_shapes(data={"use": "torchvision", "dataset": "mnist"})).data
    assert (data.spec.classes[3], len(data.rows["test"]), data.source.raw(49).tobytes()[::3]) == (
        "3 - three",
        10,
        images[-784:],
    )
    assert "data.download=true" in refusal(on_shapes(data={"use": "torchvision", "dataset": "CIFAR10"}))
    assert "did you mean 'cifar10'" in refusal(on_shapes(data={"use": "torchvision", "dataset": "cifar-10"}))


def test_folders_are_read_as_their_makers_meant_them():
    for name in ("train", "10", "2"):
        for number in range(4):
            write_image(f"things/{name}/{number}.png", (99, 99, 99), 10 * len(name) + number)
    Path("things/licences.csv").write_text("file,source\n10/0.png,flickr\n2/0.png,web", encoding="utf-8")
    assert plan_of(recipe("things")).data.spec.classes == ["10", "2", "train"]
    class_folders("intel", ("seg_train/seg_train", "seg_test/seg_test"))
    assert sorted(set(read("intel").values())) == [(name, split) for name in COLOURS for split in ("test", "train")]


def test_a_group_on_both_sides_of_a_split_is_reported():
    rows = [(file, name, name) for file, name, _ in class_folders()]
    Path("pets/t.csv").write_text(table(rows, "path,label,patient"), encoding="utf-8")
    assert "100% of val is from a group that is also trained on" in plan_of(recipe("pets")).data.summary()["caveats"][0]


def test_labels_with_spaces_need_a_separator():
    rows = [(file, f"{name} fur") for file, name, _ in class_folders()]
    Path("pets/t.csv").write_text(table(rows, "path,tags"), encoding="utf-8")
    assert "'cat fur' could be one label or several" in refusal(recipe("pets", "multilabel"))
    assert next(iter(read("pets", task="multilabel", separator=" ").values()))[0] == [1, 0, 1, 0]
