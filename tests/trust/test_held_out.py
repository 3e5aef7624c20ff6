"""Nothing that a model was trained on is scored as held out."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file

import kdkit
from kdkit.pipeline.splits import split_for_training
from support import own_code
from support.runs import TINY_RESNET, on_points, own, refusal


def write_images(folders, count=20):
    generator = np.random.default_rng(len(folders[0]))
    for folder in folders:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            Image.fromarray(generator.integers(0, 256, (16, 16, 3), np.uint8)).save(f"{folder}/{number}.png")


def held_out(result, split="val"):
    return set(kdkit.RunRecord(Path(result["run"])).samples(split)["id"].tolist())


def on_images():
    return {"data": {"use": "images", "path": "data"}, "student": TINY_RESNET, "train": {"epochs": 1}}


@given(st.integers(0, 1000), st.integers(1, 200))
def test_a_samples_split_stays_when_others_come_and_go(seed, removed):
    def splits(numbers):
        count = len(numbers)
        samples = kdkit.Samples(np.arange(count), numbers % 3, np.full(count, "train"), digests=numbers)
        rows = split_for_training(samples, {"val": 0.2, "test": 0.2}, seed, True).rows
        return {number: split for split in rows for number in numbers[rows[split]].tolist()}

    everything, fewer = splits(np.arange(600)), splits(np.random.default_rng(seed).permutation(600)[removed:])
    assert fewer.items() <= everything.items()
    assert set(fewer.values()) == {"train", "val", "test"}


def test_eval_keeps_the_runs_splits_through_other_decoding_renaming_and_new_files():
    write_images(["data/a", "data/b"])
    result = kdkit.run(on_images())
    counts = {split: result["data"][split] for split in ("train", "val")}
    for file in list(Path("data").glob("*/*.png")):
        file.rename(file.with_name(f"renamed{file.name}"))
    for changes in ([], ["data.keep=8"], ["data.seed=5", "data.validation_share=0.5"]):
        assert counts.items() <= kdkit.evaluate(result["run"], changes)["data"].items()
    write_images(["data/a/new"], 3)
    assert kdkit.evaluate(result["run"])["data"]["val"] == counts["val"] + 3


@pytest.mark.parametrize("names", [("train", "test"), ("Training images", "Test images")])
def test_splits_inside_class_folders_are_kept(names):
    write_images([f"data/{label}/{split}" for label in "ab" for split in names], 8)
    source, rows = kdkit.open_data(on_images()["data"])
    assert source.spec.classes == ["a", "b"]
    assert {name.split("/")[1] for name in source.samples.ids[rows["test"]]} == {names[1]}
    assert len(rows["test"]) == 16


def test_a_copy_between_val_and_test_is_scored_once():
    write_images([f"data/{split}/{label}" for split in ("train", "val", "test") for label in "ab"], 4)
    shutil.copy("data/val/a/0.png", "data/test/a/copy.png")
    assert kdkit.check(on_images())["data"]["duplicates_left_out"] == ["test/a/copy.png"]


class Jittered(torch.utils.data.Dataset):
    def __init__(self, noise):
        self.points, self.noise = own_code.points(), noise

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        return self.points[index][0] + 0.01 * torch.as_tensor(self.noise()).float(), self.points[index][1]


def unseeded():
    return Jittered(lambda: np.random.default_rng().normal(size=6))


@pytest.mark.parametrize("data", [unseeded(), Jittered(lambda: torch.randn(6))])
def test_random_items_that_are_in_two_splits_are_not_scored(data):
    train, val = torch.utils.data.Subset(data, range(70)), torch.utils.data.Subset(data, range(60, 96))
    assert kdkit.distill(own_code.mlp(), None, train, val, epochs=1)[1]["data"]["val"] == 26


def test_eval_keeps_the_splits_of_a_dataset_with_randomness_of_its_own():
    result = kdkit.run(on_points(data={"use": "dataset", "train": f"{__file__}:unseeded"}))
    assert kdkit.evaluate(result["run"], trust=True)["data"]["val"] == result["data"]["val"] < 30


def loaded():
    return kdkit.load("first", trust=True)


def from_safetensors():
    (model := own_code.mlp()).load_state_dict(load_file("first/student.safetensors"))
    return model


@pytest.mark.parametrize(
    "changes",
    [
        {"teachers": {"t": {"use": "run", "path": "first", "trust": True}}, "logits": "aver"},
        {"teachers": {"t": {"use": "module", "factory": f"{__file__}:loaded", "pretrained": True}}, "logits": "aver"},
        {"student": own("mlp") | {"checkpoint": "first/student.safetensors"}},
        {"student": {"use": "module", "factory": f"{__file__}:from_safetensors"}},
    ],
)
def test_a_model_from_an_earlier_run_is_never_scored_on_what_it_learned_from(changes):
    first, data = kdkit.run(on_points(), out="first"), on_points()["data"]
    assert held_out(kdkit.run(on_points(data=data | {"seed": 9}))) != held_out(first)
    assert held_out(kdkit.run(on_points(data=data | {"seed": 9}, **changes))) == held_out(first)
    assert "no test sample is left" in refusal(on_points(data=data | {"test_share": 0.3}, **changes))


def test_weights_that_were_copied_out_of_their_run_are_known_too():
    kdkit.run(on_points(), out="first")
    student = own("mlp") | {"checkpoint": shutil.copy("first/student.safetensors", "copy.safetensors")}
    assert "held out here" in refusal(on_points(student=student, data=on_points()["data"] | {"seed": 9}))
    assert kdkit.check(on_points(student=student))


def test_a_student_from_distill_teaches_without_leaking():
    teacher, first = kdkit.distill(own_code.mlp(), None, own_code.points(), epochs=5, lr=0.05)
    second = kdkit.distill(own_code.mlp(), teacher, own_code.points(), epochs=1, data={"seed": 9})[1]
    assert held_out(second) == held_out(first)


def standardised(count=96):
    x, y = (tensor[:count] for tensor in own_code.points().tensors)
    return (x - x.mean(0)) / x.std(0), y


def test_samples_are_known_by_their_ids_when_a_removed_row_shifts_them_all():
    result = kdkit.run(on_points(data={"use": "dataset", "train": f"{__file__}:standardised"}))
    assert kdkit.evaluate(result["run"], ["data.args.count=95"], trust=True)["data"]["val"] <= result["data"]["val"]


def test_a_val_split_that_is_named_later_is_scored_by_itself():
    run = kdkit.run(on_points())["run"]
    assert kdkit.evaluate(run, ["data.val=support.own_code:more_points"], trust=True)["data"]["val"] == 60


def test_images_that_were_converted_to_another_format_keep_their_splits():
    write_images(["data/a", "data/b"])
    result = kdkit.run(on_images())
    for file in list(Path("data").glob("*/*.png")):
        with Image.open(file) as image:
            image.save(file.with_suffix(".jpg"))
    shutil.copytree("data", "jpeg", ignore=shutil.ignore_patterns("*.png"))
    assert kdkit.evaluate(result["run"], ["data.path=jpeg"])["data"]["val"] == result["data"]["val"]


def test_an_augmented_item_and_a_plain_one_with_one_id_are_one_sample():
    class Named(Jittered):
        def __getitem__(self, index):
            return dict(zip(("x", "label"), super().__getitem__(index), strict=True), id=f"s{index}")

    train, val = Named(lambda: torch.randn(6)), Named(lambda: torch.zeros(6))
    train, val = torch.utils.data.Subset(train, range(70)), torch.utils.data.Subset(val, range(60, 96))
    assert kdkit.distill(own_code.mlp(), None, train, val, epochs=1)[1]["data"]["val"] == 26


def test_a_few_resized_images_are_known_by_their_names_though_a_new_class_renumbers_them():
    write_images(["data/b", "data/c"])
    first = kdkit.run(on_images(), out="first")
    write_images(["new/a"], 4)
    for name in (f"{folder}/{number}.png" for folder in "bc" for number in range(8)):
        Path("new", name).parent.mkdir(exist_ok=True)
        Image.open(Path("data", name)).resize((20, 20)).save(Path("new", name))
    student = TINY_RESNET | {"checkpoint": "first/student.safetensors"}
    second = kdkit.run(on_images() | {"student": student}, ["data.path=new", "data.validation_share=0.5"])
    assert {name for name in held_out(second) if name[0] != "a"} <= held_out(first)


def test_new_samples_of_a_trained_group_get_a_caveat_and_classes_match_in_any_case():
    for folder, classes in (("data", "ab"), ("other", "AB")):
        write_images([f"{folder}/{folder}"])
        rows = [f"{folder}/{n}.png,{classes[n % 2]},patient{n // 2}" for n in range(20)]
        Path(folder, "labels.csv").write_text("\n".join(["path,label,patient_id", *rows]), encoding="utf-8")
    first = kdkit.run(on_images())
    share = first["data"]["train"] / 20
    caveats = kdkit.evaluate(first["run"], ["data.path=other"])["data"]["caveats"]
    assert caveats == [f"{share:.0%} of val is from a group that an earlier run trained on, so scores may be inflated."]
