"""COCO's categories, YOLO-pose, the account of what was used, and `new recipe` on annotated images."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import kdkit
from support.poses import JOINTS, coco_folder

CONFIG = "kpt_shape: [3, 3]\nflip_idx: [0, 2, 1]\nnames: [figure]\n"
ROW = "0 0.5 0.5 0.5 0.75 0.5 0.25 2 0.75 0.5 1 0 0 0"
IN_PIXELS = [[20, 8, 1], [30, 16, 1], [0, 0, 0]]


def opened(path="people", **keys):
    return kdkit.open_data({"use": "poses", "path": path, **keys})


def account(path="people", **keys):
    source, rows = opened(path, **keys)
    return "\n".join(source.caveats(rows))


def write(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text if isinstance(text, str) else json.dumps(text), encoding=encoding, newline="")


def picture(name, size=(40, 32), **saving):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(list(name.encode())).integers(0, 255, (*size[::-1], 3), np.uint8)
    Image.fromarray(pixels).save(name, **saving)


def yolo_folder(places="train: images/train\nval: images/val", layout="{kind}/{split}"):
    write("people/data.yaml", f"{places}\n{CONFIG}")
    for number, split in enumerate(["train"] * 4 + ["val"] * 2):
        picture(f"people/{layout.format(kind='images', split=split)}/{number}.png")
        write(f"people/{layout.format(kind='labels', split=split)}/{number}.txt", ROW + "\n")


def test_every_person_and_file_of_a_coco_folder_is_accounted_for():
    document = coco_folder()
    people = document["annotations"]
    document["categories"] += [{"id": 8, "name": "child", "keypoints": []}, {"id": 9, "name": "car"}]
    people[0]["keypoints"], people[1]["keypoints"], people[2]["iscrowd"] = [], [0] * 9, 1
    people[5]["category_id"], people[4]["category_id"] = 8, 9
    del people[3]["keypoints"], people[4]["keypoints"]
    write("people/train.json", document)
    write("people/extra.json", {})
    assert account().splitlines() == [
        "People: 12 found, 7 used, 5 left out: 3 with a box and no labelled joint; 1 in crowds; "
        "1 of the category 'car', which has no joints.",
        "Files: 14 found, 8 used, 6 left out: 5 showing nobody who is used (images/0.png, images/1.png, images/2.png "
        "and 2 more); 1 not read, being neither an image nor the annotations of a split (extra.json).",
        "The category 'child' names no joints; they are taken as head, left_hand, right_hand.",
    ]


def test_categories_share_joints_by_name_and_different_skeletons_need_a_choice():
    document = coco_folder()
    expected = opened()[0].samples.targets
    document["categories"][0]["name"] = "figure"
    document["categories"] += [{"id": 8, "keypoints": JOINTS[::-1]}, {"id": 9, "name": "dog", "keypoints": ["tail"]}]
    other = document["annotations"][3]
    other.update(category_id=8, keypoints=np.reshape(other["keypoints"], (3, 3))[::-1].ravel().tolist())
    write("people/train.json", document)
    np.testing.assert_array_equal(opened()[0].samples.targets, expected)

    document["annotations"][4].update(category_id=9, keypoints=[30, 30, 2])
    write("people/train.json", document)
    with pytest.raises(kdkit.KdkitError, match=r"different joints: figure \(3\), 8 \(3\), dog \(1\).*data.categories"):
        opened()
    assert "11 used, 1 left out: 1 of the category 'dog', which is not in" in account(categories=["figure", "8"])
    with pytest.raises(kdkit.KdkitError, match="did you mean 'figure'"):
        opened(categories=["figures"])


@pytest.mark.parametrize(
    ("places", "layout", "path"),
    [
        ("path: ../test_sets/mine\ntrain: images/train\nval: [images/val]", "{kind}/{split}", "people"),
        ("train: ../train/images\nval: ../val/images\ntest: ../test/images", "{split}/{kind}", "people.zip"),
        ("train: C:\\work\\train\nvalid: /content/set/val/\ndownload: import os", "{split}", "people/data.yaml"),
        ("path: .\ntrain: images\nval: val.txt", "{kind}/{split}", "people.tar.gz"),
    ],
)
def test_yolo_pose_as_its_tools_lay_it_out(places, layout, path):
    yolo_folder(places, layout)
    write("people/val.txt", "data/images/val/4.png\r\n./images/val/5.png\r\n", "utf-8-sig")
    for kind in ("zip", "gztar"):
        shutil.make_archive("people", kind, ".", "people")
    source, rows = opened(path)
    assert [len(rows[split]) for split in ("train", "val", "test")] == [4, 2, 0]
    assert source.samples.targets[..., :3].tolist() == [IN_PIXELS] * 6
    assert (source.raw(0)["box"].tolist(), source.spec.details["mirrored_order"]) == ([10, 4, 20, 24], [0, 2, 1])


def test_yolo_pose_with_names_two_numbers_a_joint_and_a_turned_photograph():
    write("people/set.yml", "train: .\nkpt_shape: [3, 2]\nkpt_names: {0: [head, left_hand, right_hand]}")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for number, ending in enumerate(["jpg", "png", "tif", "jpg"]):
        picture(f"people/{number}.{ending}", (32, 40), exif=exif)
        write(f"people/{number}.txt", "0 .5 .5 .5 .75 .5 .25 .75 .5 0 0\n\n0 .5 .5 .2 .2\n")
    picture("people/background.png")
    source, rows = opened()
    assert (source.spec.classes, source.samples.targets[..., :3].tolist()) == (JOINTS, [IN_PIXELS] * 4)
    assert {source.raw(row)["image"].shape for row in range(4)} == {(32, 40, 3)}
    people, files = source.caveats(rows)
    assert people.startswith("People: 8 found, 4 used") and "1 showing nobody who is used (background.png)" in files


def test_an_edit_beside_a_yolo_file_that_is_the_path_is_noticed():
    yolo_folder()
    before = opened("people/data.yaml")[0]
    Image.new("RGB", (40, 32)).save("people/images/train/0.png")
    after = opened("people/data.yaml")[0]
    assert before.contents != after.contents and not after.raw(0)["image"].any()


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        (
            "labels/val/4.txt",
            f"{ROW}\n{ROW} 0.9",
            "labels/val/4.txt:2: it has 15 numbers, and kpt_shape [3, 3] needs 14",
        ),
        ("labels/val/4.txt", ROW.replace("0.75", "30"), "4.txt:1: its numbers look like pixels"),
        ("labels/val/4.txt", "3" + ROW[1:], "4.txt:1: its class 3 is not among"),
        ("images/val/4.png", "", "4.png: it is empty"),
        ("images/val/4.jpg", "", "fits several images"),
        ("data.yaml", f"train: images/train\nval: images/held\n{CONFIG}", "names images/held, where people has no"),
        ("data.yaml", f"train: images\n{CONFIG}".replace("0, 2, 1", "1, 2, 0"), "flip_idx must give each"),
        ("data.yaml", "train: images\nkpt_shape: 3", "data.yaml is not as YOLO-pose has it: kpt_shape"),
        ("data.yaml", "train: images\nkpt_shape: !!python/object/apply:list [[3, 3]]", "is not valid YAML"),
        ("data.yaml", "train: images\nnames: [car]", "data.yaml has no kpt_shape"),
        ("other.yaml", f"train: images\n{CONFIG}", "several YOLO data sets"),
    ],
)
def test_faults_in_yolo_pose_are_named(file, text, cause):
    yolo_folder()
    write(f"people/{file}", text)
    with pytest.raises(kdkit.KdkitError) as raised:
        opened()
    assert cause in str(raised.value)


def test_a_new_recipe_prefers_joints_to_folders_and_says_what_it_found(cli):
    yolo_folder("train: images")
    for old, new in (("train", "indoors"), ("val", "outdoors")):  # which would pass for classes
        for kind in ("images", "labels"):
            Path("people", kind, old).rename(Path("people", kind, new))
    done = cli("new", "recipe", "--data", "people")
    assert all(words in done.out for words in ("use: poses", "Found 6 samples", "Files: 13 found, 13 used."))
    assert "Left out" not in done.err


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("annotations/default.json", {"images": [], "annotations": [], "categories": []}, "has no annotations"),
        ("Annotations/0.xml", "<annotation/>", "look like labels"),
        ("labels/0.txt", "0 .5 .5 .2 .2", "only with a data.yaml"),
        ("more/tables/labels.csv", "file,label\n0.png,cat", "look like labels"),
        ("README.txt", "Some pictures.", None),
        ("more/lists/all.txt", "images/0.png\nimages/1.png", None),
        ("mine.yaml", "student: resnet", None),
    ],
)
def test_a_new_recipe_goes_without_labels_only_if_nothing_looks_like_them(cli, file, text, cause):
    for number in range(8):
        picture(f"data/images/{number}.png")
    write(f"data/{file}", text)
    done = cli("new", "recipe", "--data", "data")
    assert (done.code, Path("recipe.yaml").exists()) == ((2, False) if cause else (0, True)), done.err
    assert (file in done.err and cause in done.err) if cause else "Found 8 samples without labels" in done.out


@pytest.mark.parametrize(
    ("file", "text", "refused"),
    [
        ("annotations/default.json", {"images": [{"file_name": "a/0.png"}], "annotations": [], "categories": []}, True),
        ("Annotations/0.xml", "<annotation/>", True),
        ("Annotations/a/0.xml", "<annotation/>", False),
        ("about.json", {"year": 2020}, False),
    ],
)
def test_a_new_recipe_takes_folders_for_classes_only_if_no_annotations_say_otherwise(cli, file, text, refused):
    for number in range(8):
        picture(f"data/images/{'ab'[number % 2]}/{number}.png")
    write(f"data/{file}", text)
    done = cli("new", "recipe", "--data", "data")
    assert (done.code, "If the classes are the folders a, b" in done.err) == (2 * refused, refused), done.err


def test_ids_may_be_text_in_one_list_and_joints_may_be_named_by_class():
    document = coco_folder()
    expected = opened()[0].samples.targets
    for person in document["annotations"]:
        person["image_id"] = str(person["image_id"])
    write("people/train.json", document)
    np.testing.assert_array_equal(opened()[0].samples.targets, expected)

    shutil.rmtree("people")
    yolo_folder("train: images/train\nval: images/val\nkpt_names: {figure: [head, left_paw, right_paw]}")
    assert opened()[0].spec.classes == ["head", "left_paw", "right_paw"]
