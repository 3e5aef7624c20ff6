"""Clips in the field's formats, sound and damaged."""

import io
import itertools
import os
import pickle
import random
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

import kdkit
from kdkit_skeleton.edge import formats
from support.bundles import run_py, tool_folder
from support.clip_files import IN_FRACTIONS, WRITERS, holistic, signing
from support.clips import inputs, open_source, pack
from support.runs import ROOT, alone, refusal, shared


def two_classes(write, root="clips", count=2):
    for number in range(2 * count):
        (folder := Path(root, f"sign{number % 2}")).mkdir(parents=True, exist_ok=True)
        write(str(folder / f"clip{number}"), signing(number, 12 + number))
    return root


def recipe(path, **keys):
    return alone(data={"use": "keypoints", "path": str(path), "frames": 8, **keys})


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_gives_the_same_model_input_at_any_resolution(form):
    expected = open_source(pack(clips=[300 * signing(number, 12 + number) for number in (0, 2, 1, 3)]))
    source = open_source(two_classes(WRITERS[form]), aspect=1.5 if form in IN_FRACTIONS else None)
    assert (source.spec.classes, source.samples.targets.tolist()) == (["sign0", "sign1"], [0, 0, 1, 1])
    torch.testing.assert_close(inputs(source, range(4)), inputs(expected, range(4)), atol=1e-4, rtol=0)


def test_a_bundle_reads_every_format(cli):
    run = kdkit.run(
        recipe(two_classes(WRITERS["holistic"], count=8), aspect=1.5)
        | {"deploy": {"use": "onnxruntime", "check_samples": 0}}
    )["run"]
    files = [write(form, signing(1)) for form, write in WRITERS.items()]
    done = run_py(f"{run}/deploy/onnxruntime", "predict", *files)
    assert len(done.stdout.splitlines()) == len(WRITERS), done.stderr
    assert len({line.partition("\t")[2] for line in done.stdout.splitlines()}) == 1


@pytest.mark.skipif(not tool_folder("nano").exists(), reason="needs Python 3.6: run .ci/edge-test-tools")
def test_the_nanos_python_reads_the_formats_that_need_no_library():
    files = [write(form, signing()) for form, write in WRITERS.items() if form not in ("parquet", "pose")]
    code = "import sys, formats; print([len(formats.read_clips(f, {})[0][1]['keypoints']) for f in sys.argv[1:]])"
    shutil.copytree(ROOT / "plugins/kdkit_skeleton/edge/formats", "formats")
    done = subprocess.run(
        [tool_folder("nano") / "bin/python", "-W", "error", "-c", code, *files], capture_output=True, text=True
    )
    assert done.stdout.strip() == str([12] * len(files)), done.stderr


@pytest.mark.parametrize(
    ("name", "frames", "joints", "missing"),
    [
        ("include-json/loud_MVI_5179.json", 66, 75, None),
        ("kaggle-islr/1000035562.parquet", 23, 543, {"left_hand_wrist": 1, "right_hand_wrist": 0.52}),
        ("mediapipe-1662-per-frame/MVI_8560", 83, 543, None),
        ("mediapipe-per-clip-npy/01457.npy", 40, 33, None),
        ("mediapipe-per-clip-npy/07068.npy", 40, 42, None),
        ("mediapipe-per-clip-npy/69241.npy", 75, 42, None),
        ("openpose-json/Kick_14", 88, 25, None),
        ("pose-format/6fb01565da31c5500d1ef2cd2906b06b.pose", 5, 586, None),
        ("pose-format/openpose.pose", 93, 137, None),
        ("pose-format/signer0_sample1000.pose", 43, 543, None),
        ("pyskl-pkl/12320_GL00003.pkl", 101, 17, None),
    ],
)
def test_real_files_are_read_as_people(name, frames, joints, missing):
    ((_, clip),) = formats.read_clips(str(shared(f"samples/keypoints/{name}")), {})
    points = dict(zip(clip["joints"], clip["keypoints"][..., :2].swapaxes(0, 1), strict=True))
    assert clip["keypoints"].shape[:2] == (frames, joints)
    assert {joint: round(np.isnan(points[joint]).mean(), 2) for joint in missing or {}} == (missing or {})

    def apart(one, other):
        distances = np.hypot(*(points[one] - points[other]).T)
        return np.median(distances[np.isfinite(distances)])

    if "nose" in points and "Kick" not in name:  # facing the camera, the signer's left is on the right
        assert np.nanmean(points["left_shoulder"][:, 0] - points["right_shoulder"][:, 0]) > 0
    if "right_hand_wrist" in points:
        assert apart("right_hand_index_mcp", "right_hand_pinky_mcp") > apart(
            "right_hand_index_mcp", "right_hand_middle_mcp"
        )
        assert "nose" not in points or apart("right_hand_wrist", "right_wrist") < apart(
            "right_hand_wrist", "left_wrist"
        )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (
            "mediapipe-per-clip-npy/apple10.npy",
            "180 joints, which is no layout that kdkit knows. List them with `data.joints`",
        ),
        ("pyskl-pkl/sample.pkl", "none of its 100 annotations has a `keypoint` array"),
        ("pyskl-pkl/12320_GL00003.pkl", "lacks the joints left_hand_wrist"),
    ],
)
def test_real_files_that_cannot_be_used_say_why(name, cause):
    assert cause in refusal(recipe(shared(f"samples/keypoints/{name}")))


def test_points_that_make_no_body_are_refused_until_the_recipe_names_them():
    def kaggle_order(path, clip):
        full = holistic(clip)
        np.save(path, np.concatenate([np.ones((len(clip), 468, 3)), full[:, 33:54], full[:, :33], full[:, 54:]], 1))

    assert "say which with `data.joints`" in refusal(recipe(two_classes(kaggle_order)))  # its face is no face
    settled = open_source("clips", joints=["face", "left_hand", "pose", "right_hand"])
    assert torch.equal(inputs(settled, [1]), inputs(open_source(two_classes(WRITERS["holistic"], "usual")), [1]))


def test_plain_arrays_take_the_users_own_layout_and_a_layout_that_fits_is_named():
    arm = {"joints": ["a", "b", "c"], "edges": [["a", "b"], ["b", "c"]]}
    source = open_source(two_classes(lambda path, clip: np.save(path, 99 * clip[:, :3])), layout=arm)
    assert inputs(source, [0]).shape == (1, 3, 32, 3, 1)
    hands = two_classes(lambda path, clip: np.save(path, holistic(clip)[:, 33:]), "hands")
    assert "Set data.layout to one that fits: hands20" in refusal(recipe(hands))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_all_bad_clips_are_named_in_one_pass_and_skipped_only_if_asked(capfd):
    two_classes(WRITERS["wholebody"], count=8)
    good = Path("clips/sign0/clip0_color.mp4.npy").read_bytes()
    Path("clips/sign0/empty.npy").write_bytes(b"")
    Path("clips/sign0/cut.npy").write_bytes(good[:-9])
    Path("clips/sign0/code.pkl").write_bytes(pickle.dumps({"keypoint": MakesAFolder()}))
    np.save("clips/sign0/objects.npy", np.array([MakesAFolder()]), allow_pickle=True)
    arrays = {"unseen": np.zeros((9, 133, 3)), "no_frames": np.zeros((0, 133, 3)), "odd": np.ones((9, 50, 3))}
    arrays |= {"a_body": np.ones((9, 17, 3)), "only_a_face": np.pad(np.ones((9, 5, 3)), ((0, 0), (30, 98), (0, 0)))}
    for name, array in (arrays | {"long": np.ones((100_001, 1, 2))}).items():
        np.save(f"clips/sign0/{name}.npy", array)
    message = refusal(recipe("clips"))
    causes = {
        "empty.npy": "the file is empty",
        "cut.npy": "it is cut short",
        "code.pkl": "it cannot be read as a pickle of plain data: it needs",
    }
    causes |= {"objects.npy": "it holds pickled", "unseen.npy": "no joint is seen", "no_frames.npy": "it has 0 frames"}
    causes |= {
        "odd.npy": "it has 50 joints",
        "a_body.npy": "unlike the other clips",
        "only_a_face.npy": "none of the layout's",
    }
    assert [
        name
        for name, cause in (causes | {"long.npy": "it has 100,001 frames"}).items()
        if f"{name}: {cause}" not in message
    ] == []
    assert not Path("ran").exists()
    assert len(open_source("clips", skip_bad=True).samples.ids) == 16
    assert "Clips skipped: 10" in capfd.readouterr().err


def test_an_archive_is_read_where_it_lies_and_writes_nothing():
    two_classes(WRITERS["openpose"])
    with tarfile.open("clips.tar.gz", "w:gz") as archive:
        archive.add("clips")
        archive.addfile(tarfile.TarInfo("../outside.npy"), io.BytesIO())
    assert torch.equal(inputs(open_source("clips.tar.gz"), range(4)), inputs(open_source("clips"), range(4)))
    assert not list(Path("..").glob("outside*"))


@pytest.mark.parametrize("compression", ["", ".gz", ".bz2", ".xz", ".zst"])
def test_a_damaged_tar_is_refused_and_never_gives_only_some_of_its_files(compression):
    path, generator = Path(f"files.tar{compression}"), random.Random(0)
    files = {f"{number}.bin": generator.randbytes(700) for number in range(30)}
    with tarfile.open(path, f"w:{compression[1:]}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    whole, tree = path.read_bytes(), kdkit.FileTree(path)
    assert {name: tree.read(name) for name in tree.names} == files
    for start in range(0, 30 * 1536, 1536) if not compression else range(20, len(whole) - 200, 499):  # at its headers
        garbled = whole[:start] + bytes(byte ^ 0x55 for byte in whole[start : start + 8]) + whole[start + 8 :]
        # zstd has no checksum unless it is asked for, so it cannot tell when a file's own bytes are changed.
        for damaged in [whole[:start]] if compression == ".zst" else [whole[:start], garbled]:
            path.write_bytes(damaged)
            with pytest.raises(kdkit.KdkitError, match=f"{path} is damaged"):
                kdkit.FileTree(path)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_a_pickled_array_keeps_its_values_in_any_memory_order(protocol, axes):
    clip = np.random.default_rng(0).uniform(1, 99, (12, 17, 2)).astype(np.float32)
    transposed = np.ascontiguousarray(clip.transpose(axes)).transpose(np.argsort(axes))
    Path("clip.pkl").write_bytes(pickle.dumps({"keypoint": transposed[None]}, protocol))
    ((_, read),) = formats.read_clips("clip.pkl", {})
    np.testing.assert_array_equal(read["keypoints"][..., :2], clip)


def test_an_archive_that_unpacks_beyond_the_limit_is_refused_at_once():
    member = tarfile.TarInfo("huge.npy")
    member.size = 3 * 2**30
    Path("clips.tar").write_bytes(member.tobuf() + bytes(2048))
    assert "may unpack to 2 GiB" in refusal(recipe("clips.tar"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", sorted({*WRITERS, "packed"}))
def test_a_damaged_file_gives_a_clip_or_a_cause_and_nothing_else(form):
    path = Path(pack(clips=[signing()] * 2) if form == "packed" else WRITERS[form]("clip", signing(frames=7)))
    file, generator = min(path.iterdir()) if path.is_dir() else path, random.Random(form)
    content, refused = file.read_bytes(), 0
    for _ in range(150):
        start = generator.randrange(min(len(content), generator.choice([200, len(content)])))
        patch = generator.choice(
            [generator.randbytes(generator.randrange(4)), b"null", b"[]", b"{}", b"-1", b'"x"', b"\xff" * 4]
        )
        file.write_bytes(
            content[:start] + patch + (content[start + generator.randrange(6) :] if generator.random() < 0.9 else b"")
        )
        try:
            for _, clip in formats.read_clips(str(path), {}):
                assert "fault" in clip or clip["keypoints"].shape[1:] == (len(clip["joints"]), len(clip["channels"]))
        except ValueError:
            refused += 1
    assert refused
