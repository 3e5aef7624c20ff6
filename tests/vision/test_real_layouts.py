"""Images, tables and checkpoints as people really save them."""

import argparse
import io
import json
import struct
import zlib
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import kdkit
from support import own_code
from support.runs import TINY_RESNET, on_points, own, plan_of, refusal


def write_images(names, shape=(8, 8, 3)):
    for number, name in enumerate(names):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(number).integers(0, 256, shape, np.uint8)
        Image.fromarray(pixels).save(Path("data", name))


def write_table(name, lines):
    Path("data", name).write_text("\n".join(lines), encoding="utf-8")


def recipe(**options):
    return {"data": {"use": "images", "path": "data", **options}, "student": TINY_RESNET, "train": {"epochs": 1}}


def labels(**options):
    source = kdkit.open_data(recipe(**options)["data"])[0]
    samples = source.samples
    return [source.spec.classes[target] for target in samples.targets[samples.has_label]]


NAMES = [f"{number}.png" for number in range(6)]


@pytest.mark.parametrize(
    ("file", "header", "row", "options"),
    [
        ("train.txt", None, "{n}.png {label}", {}),
        ("train.csv", "id_code,diagnosis", "{n},{label}", {}),
        ("labels.csv", "scan,finding", "{n},{label}", {"file_column": "scan"}),
        ("_classes.csv", "filename, Unlabeled, red fox, owl", "{n}.png, 0, {fox}, {owl}", {}),
        ("labels.csv", "path,label", "{n}.png,{odd}", {}),
    ],
)
def test_tables_of_every_kind_give_the_same_labels(file, header, row, options):
    write_images(NAMES)
    expected = ["red fox", "owl"] * 3
    odd = [*expected[:4], "Red\u00a0fox\u200b", "owl"]
    rows = [row.format(n=n, label=name, odd=odd[n], fox=1 - n % 2, owl=n % 2) for n, name in enumerate(expected)]
    write_table(file, [header, *rows] if header else rows)
    assert labels(**options) == expected


def test_a_list_may_have_its_labels_first():
    write_images(NAMES)
    write_table("train.txt", [f"{number % 2} {name}" for number, name in enumerate(NAMES)])
    assert labels() == list("010101")


def test_several_labels_in_a_cell_are_not_one_class(cli):
    write_images(NAMES)
    write_table(
        "labels.csv", ["path,label", *(f"{name},animal;{('dog', 'cat')[n % 2]}" for n, name in enumerate(NAMES))]
    )
    assert "`task: multilabel`" in refusal(recipe())
    assert "task: multilabel" in cli("new", "recipe", "--data", "data").out


def test_every_file_is_used_or_counted():
    write_images([f"{label}/0.{kind}" for label in "ab" for kind in ("jfif", "avif", "tga", "jp2", "qoi")])
    Path("data/a/raw.cr2").touch()
    data = kdkit.check(recipe())["data"]
    assert data["train"] + data["val"] == 10
    assert (
        "Of 11 files in data, 10 images are used. Left out: 1 not read as images or labels (1 .cr2)." in data["caveats"]
    )


@pytest.mark.parametrize("option", [{"labels": ["age"]}, {"file_column": "scan"}, {"separator": ";"}])
def test_an_option_with_no_effect_is_refused(option):
    write_images(["a/0.png", "b/0.png"])
    assert "has no effect" in refusal(recipe(**option))


def test_a_defect_at_the_end_of_a_long_image_is_seen():
    images = np.random.default_rng(0).integers(100, 130, (120, 16, 64), np.uint8)
    images[1::2, 4:12, 57:62] = 255
    np.savez("long.npz", images=images, labels=np.arange(120) % 2)
    result = kdkit.run(recipe(path="long.npz") | {"train": {"epochs": 6, "batch_size": 16, "lr": 0.01, "warmup": 1}})
    assert result["student"]["val"]["top1"] == 1


@pytest.mark.parametrize("shape", [(20, 90, 3), (40, 30, 3)])
@pytest.mark.parametrize(("interpolation", "pillows"), [("linear", Image.BILINEAR), ("cubic", Image.BICUBIC)])
def test_an_input_of_two_sides_is_the_whole_image_resized_as_pillow_does(shape, interpolation, pillows):
    write_images(["a/0.png", "b/0.png"], shape)
    source = kdkit.open_data(recipe(size=[12, 24], mean=[0, 0, 0], std=[1, 1, 1])["data"])[0]
    source.rendering = source.rendering.model_copy(update={"interpolation": interpolation, "bgr": True})
    planes = [
        Image.fromarray(plane.astype(np.float32)).resize((24, 12), pillows)
        for plane in source.raw(0).transpose(2, 0, 1)
    ]
    edge = source.edge()
    for inputs in (
        source.inputs(np.array([0]), None, "cpu")[0],
        edge.code.Preparer(edge.settings).prepare(source.raw(0))[0],
    ):
        np.testing.assert_allclose(inputs, np.array(planes[::-1]) / 255, atol=1e-4)


@pytest.mark.parametrize(
    "lines",
    [
        ["class", "b", "a", "c"],
        ["# one on each line", "b", "a", "c"],
        ["0", "b", "a", "c"],
        ["{0: 'b',", " 1: 'a',", " 2: 'c'}"],
        ["1 - b", "2 - a", "3 - c"],
        ["sign_name", "b", "a", "c"],
        [",class_id,name", "0,1,a", "1,0,b", "2,2,c"],
        [",number,name", "0,1,a", "1,0,b", "2,2,c"],
        ["id,name", "0,b", "4,a", "9,c"],
        ["name,count", "b,10", "a,10", "c,7"],
        ["My classes", "", "Label", "b", "a", "c"],
        ["0,b,red", "1,a,red", "2,c,blue"],
        ["0 b", "1 a", "2 c"],
        ["id,name", "2,a", "1,b", "3,c"],
        ["b;0", "a;1", "c;2"],
        ["0: 'b',", "1: 'a',", "2: 'c'"],
    ],
)
def test_a_class_list_may_be_numbered(lines):
    Path("names.txt").write_text("\n".join(lines), encoding="utf-8")
    assert kdkit.read_names(Path("names.txt")) == ["b", "a", "c"]


def test_a_class_list_keeps_commas_in_names_and_refuses_a_doubtful_first_line():
    Path("names.txt").write_text("0 tench, Tinca tinca\n1 hen\n2 shark, man-eater, white shark", encoding="utf-8")
    assert kdkit.read_names(Path("names.txt")) == ["tench, Tinca tinca", "hen", "shark, man-eater, white shark"]
    Path("names.txt").write_text("name\nbook\ndrink", encoding="utf-8")
    with pytest.raises(kdkit.KdkitError, match="header or a class"):
        kdkit.read_names(Path("names.txt"))
    Path("names.txt").write_text("class\nname\nbook", encoding="utf-8")
    assert kdkit.read_names(Path("names.txt")) == ["name", "book"]


@pytest.mark.parametrize("names", [["thank you", "class", "book"], ["fist", "palm", "1 finger", "2 fingers"]])
def test_no_class_is_taken_for_a_title(names):
    Path("names.txt").write_text("\n".join(names), encoding="utf-8")
    Path("names.json").write_text(json.dumps({name: n for n, name in enumerate(names)}, sort_keys=True), "utf-8")
    assert kdkit.read_names(Path("names.txt")) == kdkit.read_names(Path("names.json")) == names


@pytest.mark.parametrize(
    "cells",
    [
        ("['0', '2']", "[]", "['1']"),
        ("['0' '2']", "[]", "['1']"),
        ("('0', '2')", "()", "('1',)"),
        ("[0 2]", "set()", "{1}"),
        ("[1, 0, 1]", "[0, 0, 0]", "[0, 1, 0]"),
        ("[1. 0. 1.]", "[0. 0. 0.]", "[0. 1. 0.]"),
    ],
)
def test_several_labels_in_a_cell_are_read_as_python_prints_them(cells):
    write_images(NAMES)
    write_table("labels.csv", ["path,labels", *(f'{name},"{cells[n % 3]}"' for n, name in enumerate(NAMES))])
    source = plan_of(recipe() | {"task": "multilabel"}).data.source
    assert source.samples.targets.tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 0]] * 2


def test_ids_that_lost_their_zeros_find_their_images_and_spaces_may_part_labels():
    write_images([f"000{name}" for name in NAMES])
    write_table("labels.csv", ["id,label", *(f"{n},{['red fox', 'fox'][n % 2]}" for n in range(6))])
    assert labels() == ["red fox", "fox"] * 3
    assert "pixel_range has no effect" in refusal(recipe(pixel_range=[10, 100]))
    write_table("labels.csv", ["id,label", *(f"{n},{['scab', 'rust', 'scab rust'][n % 3]}" for n in range(6))])
    assert "several labels in one cell, such as 'scab rust'" in refusal(recipe())


def test_eval_on_one_class_folder_says_how_to_lay_it_out():
    write_images([f"{folder}/{name}" for folder in "ab" for name in NAMES])
    run = kdkit.run(recipe())["run"]
    write_images(["../new/a/later0.png", "../new/a/later1.png"], (9, 9, 3))
    with pytest.raises(kdkit.KdkitError, match="use test/a/"):
        kdkit.evaluate(run, ["data.path=new"])
    Path("new/test").mkdir()
    Path("new/a").rename("new/test/a")
    assert kdkit.evaluate(run, ["data.path=new"])["data"]["test"] == 2


def teacher_score(**keys):
    teacher = own("oracle") | {"checkpoint": "saved.pth", "expect": 0, **keys}
    return kdkit.run(on_points(teachers={"t": teacher}, logits="aver"))["teachers"]["t"]["val"]["top1"]


class Settings(dict):
    pass


@pytest.mark.parametrize(("is_zip", "protocol"), [(True, 2), (True, 5), (False, 2), (False, 4)])
def test_a_checkpoint_with_averaged_weights_counters_and_objects(is_zip, protocol):
    plain, averaged = own_code.oracle((1, 2, 0)).state_dict(), own_code.oracle().state_dict()
    averaged["1.weight"] = torch.cat([torch.ones(3, 2), averaged["1.weight"]], 1)[:, 2:]  # a view of a larger storage
    averaged["0.total_ops"] = torch.zeros(1, dtype=torch.float64)
    saved = {"state_dict": plain, "ema": {"module": averaged}, "best": np.float64(1), "args": argparse.Namespace(lr=1)}
    saved |= {
        "log": defaultdict(list, loss=deque([1.0])),
        "hyper_parameters": Settings(lr={1}),
        "on": torch.device("cpu"),
    }
    saved["criterion"] = torch.nn.CrossEntropyLoss(torch.ones(3))
    torch.save(saved, "saved.pth", pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    assert (teacher_score(), teacher_score(checkpoint_key="ema.module")) == (0, 1)
    assert "ema.module" in refusal(
        on_points(student=own("oracle") | {"checkpoint": "saved.pth", "checkpoint_key": "ema"})
    )


def test_a_narrow_network_trains_on_two_threads():
    """PyTorch's own backward pass crashes on it, on some processors."""
    torch.set_num_threads(2)
    try:
        data = {"use": "synthetic_shapes", "count": 100, "size": 48}
        assert kdkit.run({"data": data, "student": {"use": "resnet", "width": 8}, "train": {"epochs": 1}})["student"]
    finally:
        torch.set_num_threads(1)


def test_a_finished_run_is_scored_on_data_where_one_of_its_options_has_no_effect():
    write_images(["a/0.png", "b/0.png", *NAMES])
    write_table("labels.csv", ["scan,label", *(f"{name},{'ab'[n % 2]}" for n, name in enumerate(NAMES))])
    run = kdkit.run(recipe(file_column="scan"))["run"]
    for name in ("labels.csv", *NAMES):
        Path("data", name).unlink()
    assert kdkit.evaluate(run)["data"]["val"] == 2


def test_a_one_hot_table_may_have_a_class_called_y():
    write_images(NAMES)
    write_table(
        "labels.csv", ["filename,X,Y,Z", *(f"{n}.png,{n % 3 == 0},{n % 3 == 1},{n % 3 == 2}" for n in range(6))]
    )
    assert labels() == list("XYZXYZ")


def test_class_folders_keep_their_case_and_take_splits_but_no_labels_from_text_files():
    write_images([f"{folder}/{number}.png" for folder in ("a", "B") for number in range(4)])
    write_table("train_sources.txt", ["a/0.png https://example.org/0", "a/1.png https://example.org/1"])
    write_table("test.txt", ["a/3.png", "B/3.png"])
    source, rows = kdkit.open_data(recipe()["data"])
    assert (source.spec.classes, source.samples.ids[rows["test"]].tolist()) == (["B", "a"], ["B/3.png", "a/3.png"])
    assert kdkit.spelt_alike(["a", "A"], keep_case=True) == ["a", "A"]


def test_a_colour_png_of_16_bits_keeps_its_low_bytes():
    pixels = np.random.default_rng(0).integers(0, 4096, (5, 4, 3)).astype(">u2")

    def chunk(kind, content):
        return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)

    header, rows = struct.pack(">IIBBBBB", 4, 5, 16, 2, 0, 0, 0), b"".join(b"\0" + row.tobytes() for row in pixels)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    np.testing.assert_array_equal(kdkit.read_pixels(io.BytesIO(b"\x89PNG\r\n\x1a\n" + chunks)), pixels)


def test_a_no_data_pixel_does_not_flatten_the_images():
    images = np.random.default_rng(0).integers(0, 4096, (8, 8, 8)).astype(np.int16)
    images[1, 0, 0] = -9999
    np.savez("deep.npz", images=images, labels=np.arange(8) % 2)
    np.testing.assert_array_equal(kdkit.open_data(recipe(path="deep.npz")["data"])[0].raw(0)[..., 0], images[0] >> 4)


def test_a_key_chooses_among_the_models_of_a_lightning_module():
    models = {"model": own_code.oracle((1, 2, 0)), "model_ema": own_code.oracle()}
    torch.save({"state_dict": torch.nn.ModuleDict(models).state_dict()}, "saved.pth")
    assert "model, model_ema; choose" in refusal(on_points(student=own("oracle") | {"checkpoint": "saved.pth"}))
    assert teacher_score(checkpoint_key="model_ema") == 1


def test_an_mmcv_checkpoint_gives_its_averaged_weights_and_says_so(capsys):
    plain = {f"ema_{key.replace('.', '_')}": x for key, x in own_code.oracle((1, 2, 0)).state_dict().items()}
    torch.save({"state_dict": own_code.oracle().state_dict() | plain}, "saved.pth")
    assert teacher_score() == 1
    assert "`ema_*` tensors are not used" in capsys.readouterr().err


def test_images_beside_those_of_a_named_table_are_counted():
    write_images(NAMES)
    write_table("labels.csv", ["path,label", *(f"{name},{'ab'[n % 2]}" for n, name in enumerate(NAMES[:5]))])
    source, rows = kdkit.open_data(recipe(path="data/labels.csv")["data"])
    assert source.caveats(rows) == ["5 images are used. Left out: 1 that no table lists (5.png)."]
