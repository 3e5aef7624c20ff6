"""Reading packed clips, and splitting them."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import kdkit
from kdkit.pipeline.splits import split_for_training
from support.clips import inputs, open_source, pack, random_clip
from support.runs import alone, refusal, shared


def on(path, **data):
    return alone(data={"use": "keypoints", "path": path, "frames": 8, **data})


def test_compressed_and_mapped_files_give_the_same():
    plain, squeezed = open_source(pack("a.npz")), open_source(pack("b.npz", save=np.savez_compressed))
    assert isinstance(plain.clips.keypoints, np.memmap)
    assert torch.equal(inputs(plain, range(24)), inputs(squeezed, range(24)))


def test_a_folder_other_spellings_and_fortran_order_give_the_same():
    clean = open_source(pack("clean.npz"))
    splits = [{"val": "Validation"}.get(split, split.upper() + " ") for split in clean.samples.splits]
    pack(
        "clips.npz",
        splits=splits,
        keypoints=np.asfortranarray(clean.clips.keypoints),
        channels=["X", "Y"],
        aspect=1.0,
        signers=["ann", "bo", ""] * 8,
    )
    other = open_source(".")
    assert other.samples.groups[:4].tolist() == [1, 2, -1, 1]
    assert other.samples.splits.tolist() == clean.samples.splits.tolist()
    assert torch.equal(inputs(other, range(24)), inputs(clean, range(24)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"labels": None}, "lacks labels"),
        ({"format": 2}, "format is 2"),
        ({"labels": np.arange(23) % 3}, "23 values for 24 clips"),
        ({"labels": np.arange(24) % 3 + 1}, "outside its 3 classes: clip2, clip5"),
        ({"labels": np.zeros(24)}, "list of integers"),
        ({"lengths": np.full(24, 2)}, "make (48, 27, 2)"),
        ({"splits": ["holdout"] * 24}, "split other than"),
        ({"ids": ["same"] * 24}, "`ids` repeats same"),
        ({"aspect": np.zeros(24)}, "`aspect`"),
        ({"classes": np.array(["a", "b", None], object)}, "Python objects"),
        ({"joints": [f"j{n}" for n in range(27)]}, "lacks the joints nose"),
        ({"channels": ["x", "why"]}, "not why"),
        ({"aspect": 1.5}, "look like pixels"),
        ({"channels": ["x", "confidence"]}, "needs y"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(changes, cause):
    message = refusal(on(pack("bad.npz", **changes)))
    assert "bad.npz" in message
    assert cause in message
    assert not Path("runs").exists()


def test_all_unusable_clips_are_listed_together():
    clips = [random_clip(seed) * (np.nan if seed in (2, 7) else 1) for seed in range(12)]
    message = refusal(on(pack(clips=clips)))
    assert "clip2: none of" in message
    assert "clip7: none of" in message


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_file_is_refused_and_never_misread(save):
    whole = Path(pack(save=save)).read_bytes()
    expected = inputs(open_source("clips.npz"), range(24))
    rng = np.random.default_rng(0)
    for trial in range(60):
        damaged = bytearray(whole[: rng.integers(len(whole))] if trial % 4 == 0 else whole)
        if trial % 4:
            damaged[rng.integers(len(whole)) if trial % 2 else -rng.integers(1, 3000)] ^= 0x55
        Path(f"{trial}.npz").write_bytes(damaged)
        try:
            source = open_source(f"{trial}.npz")
        except kdkit.KdkitError as error:
            assert f"{trial}.npz" in str(error)
        else:
            assert torch.equal(inputs(source, range(24)), expected)


def test_a_header_that_claims_a_huge_array_is_refused_without_allocating_it():
    with zipfile.ZipFile("huge.npz", "w", zipfile.ZIP_DEFLATED) as archive, archive.open("keypoints.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**12, 27, 2)})
    assert "cut short" in refusal(on("huge.npz"))


def split_rows(samples, share, seed):
    return split_for_training(samples, {"val": share, "test": 0}, seed, True).rows


def samples(signers):
    count = len(signers)
    return kdkit.Samples(np.arange(count), np.arange(count) % 5, np.full(count, "train"), np.array(signers))


def test_the_validation_cut_takes_whole_signers_and_is_fixed_by_its_seed():
    signers = np.arange(200) // 10
    rows = split_rows(samples(signers), 0.15, seed=0)
    assert 20 <= len(rows["val"]) <= 60
    assert sorted([*rows["train"], *rows["val"]]) == list(range(200))
    assert not set(signers[rows["train"]]) & set(signers[rows["val"]])
    assert split_rows(samples(signers), 0.15, seed=0)["val"].tolist() == rows["val"].tolist()
    assert split_rows(samples(signers), 0.15, seed=1)["val"].tolist() != rows["val"].tolist()


@pytest.mark.parametrize("signer", [-1, 7])
def test_with_unknown_signers_or_only_one_the_cut_is_by_clip_and_empties_no_class(signer):
    rows = split_rows(samples([signer] * 10), 0.5, seed=0)
    assert set(rows["train"] % 5) == {0, 1, 2, 3, 4}
    assert 3 <= len(rows["val"]) <= 5


def test_held_out_copies_of_training_clips_are_not_scored():
    clips = [random_clip(seed) for seed in range(24)]
    clips[6], clips[9] = clips[0], clips[1]
    data = kdkit.run(on(pack(clips=clips)))["data"]
    assert (data["duplicates_left_out"], data["val"], data["test"]) == (["clip6", "clip9"], 5, 5)


def test_the_known_duplicates_in_wlasl100_are_found():
    found = kdkit.check(on(shared("data/wlasl100/clips.npz")))["data"]["duplicates_left_out"]
    assert sorted(found) == ["24960", "32255", "40118", "57948"]
