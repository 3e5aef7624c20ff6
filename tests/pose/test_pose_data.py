"""Pose files, their warps, and the metrics."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import loadmat

import kdkit
from kdkit_pose import formats, metrics
from support.poses import coco_folder, on_poses
from support.runs import plan_of, refusal, shared


def recipe(path="people", **keys):
    return on_poses(data={"use": "poses", "path": str(path), "size": [64, 48], **keys})


@pytest.mark.parametrize("view", [None, 0, 1, 2])
def test_targets_stay_on_their_joints_and_decode_back_with_left_and_right_swapped(view):
    coco_folder()
    plan = plan_of(recipe(shutil.make_archive("people", "tar", "people")))
    rows = np.arange(8)
    batch = plan.data.plain(rows) if view is None else plan.data.viewed(rows, view)
    mirrored = [np.linalg.det(context[:, :2]) < 0 for context in batch.contexts]
    assert any(mirrored) == (view is not None)
    for image, joints, flipped in zip(batch.inputs, batch.target, mirrored, strict=True):
        for (x, y, _), channel in zip(joints.tolist(), [0, 2, 1] if flipped else [0, 1, 2], strict=True):
            spot = (image[channel] - image[channel].min()).square()  # each joint is a blob in a channel of its own
            found = [
                (spot.sum(axis) @ torch.arange(float(spot.shape[1 - axis])) / spot.sum()).item() for axis in (0, 1)
            ]
            assert not (2 < x < 9 and 2 < y < 13) or found == pytest.approx([4 * x + 1.5, 4 * y + 1.5], abs=0.2)
    decoded = map(plan.task.decode, plan.task.targets(batch.target).numpy(), batch.contexts, strict=True)
    errors = np.array([p["keypoints"] for p in decoded])[..., :2] - plan.data.source.samples.targets[rows, :, :2]
    assert np.median(abs(errors)) < 0.1


def test_a_view_is_the_same_to_the_last_bit_in_any_batch():
    coco_folder()
    data = plan_of(recipe()).data
    alone = torch.cat([data.viewed(np.array([row]), 3).inputs for row in range(8)])
    assert torch.equal(data.viewed(np.arange(8), 3).inputs, alone)


@given(st.floats(6, 9), st.floats(6, 9))
def test_dark_finds_a_gaussians_centre_and_the_quarter_pixel_leans_towards_it(x, y):
    spec = kdkit.DataSpec(["a", "b"], {"size": [64, 64], "mirrored_order": [0, 1]})
    dark, quarter = (
        kdkit.build_task({"use": "heatmaps", "decoding": name, "sigma": 1.5}, spec) for name in ("dark", "quarter")
    )
    rows, columns = np.mgrid[:16, :16]
    heatmap = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 4.5)[None].astype(np.float32)
    assert dark.decode(heatmap)["keypoints"][0][:2] == pytest.approx([4 * x + 1.5, 4 * y + 1.5], abs=0.1)
    assert quarter.decode(heatmap)["keypoints"][0][:2] == pytest.approx([4 * x + 1.5, 4 * y + 1.5], abs=1.001)


def test_the_loss_is_half_the_mean_squared_error_of_the_joints_that_count():
    spec = kdkit.DataSpec(["a", "b"], {"size": [64, 64], "mirrored_order": [0, 1]})
    task = kdkit.build_task({"use": "heatmaps", "decoding": "quarter"}, spec)
    batch, line = (
        kdkit.Batch.of(torch.zeros(1), torch.tensor([[[7.4, 7.6, 1], [3, 3, 0]]])),
        np.exp(-(np.arange(-6, 7) ** 2) / 8),
    )
    assert task.targets(batch.target)[0, 0, 2:15, 1:14].numpy() == pytest.approx(np.outer(line, line), abs=1e-6)
    logits = torch.stack([torch.zeros(16, 16), torch.ones(16, 16)])[None]
    assert task.loss(logits, batch).item() == pytest.approx((line**2).sum() ** 2 / (2 * 2 * 256))


def test_missing_images_and_malformed_annotations_are_all_named():
    document = coco_folder()
    Path("people/images/3.png").unlink()
    Path("people/images/5.png").unlink()
    assert "lacks 2 of the images that its annotations name:\n  3.png is missing\n  5.png is missing" in refusal(
        recipe()
    )
    first, second, third, fourth = document["annotations"][:4]
    first["keypoints"], second["image_id"], fourth["bbox"][2] = [1, 2, 2], 999, -4
    del third["bbox"]
    Path("people/train.json").write_text(json.dumps(document), encoding="utf-8")
    message = refusal(recipe())
    assert all(
        part in message
        for part in ("id 0: `keypoints` must be 9", "id 1: its image_id 999", "id 2: it lacks 'bbox'", "id 3: `bbox`")
    )


def test_sides_are_paired_by_name_or_by_the_recipe():
    names = ["LEye", "nose", "r_eye", "front_l_paw", "Front Right Paw", "tail", "leg", "LEFT_EAR", "earR"]
    assert formats.Skeleton(names, []).mirrored_order() == [2, 1, 0, 4, 3, 5, 6, 8, 7]
    assert formats.MPII.mirrored_order() == [5, 4, 3, 2, 1, 0, 6, 7, 8, 9, 15, 14, 13, 12, 11, 10]
    misspelt = formats.Skeleton(["left_wrist", "rigth_wrist"], [])
    assert misspelt.mirrored_order([misspelt.joints]) == [1, 0]
    with pytest.raises(kdkit.KdkitError, match="left_wrist has no opposite"):
        misspelt.mirrored_order()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda d: d["images"][2].update(width=240, height=216), "2.png: its height and width are (72, 80)"),
        (lambda d: d["images"][2].update(id=3), "several images with the id 3"),
        (lambda d: d["images"][2].update(file_name="more/2.png"), "more/2.png is missing"),
        (lambda d: d["annotations"][2].update(category_id=1), "category_id 1 is not among"),
        (lambda d: d["annotations"][2].update(keypoints=[0.4, 0.5, 2] * 3), "look like fractions"),
        (lambda d: d.update(annotations=None), "is neither COCO's"),
        (lambda d: d.update(annotations=[]), "train.json has no annotations: it lists 12 images"),
        (lambda d: [entry.pop("keypoints") for entry in d["annotations"]], "train.json has no labelled `keypoints`"),
    ],
)
def test_annotations_that_do_not_fit_their_images_are_refused(spoil, cause):
    spoil(document := coco_folder())
    Path("people/more").mkdir()
    shutil.copy("people/images/0.png", "people/more/other.png")
    Path("people/train.json").write_text(json.dumps(document), encoding="utf-8")
    assert cause in refusal(recipe())


def test_a_held_out_person_whose_picture_is_trained_on_is_not_scored():
    document = coco_folder()
    for name, chosen in (("train", slice(8)), ("val", slice(6, 12))):
        people = [entry | {"bbox": [20.01 + len(name), 18, 36, 40]} for entry in document["annotations"][chosen]]
        Path(f"people/{name}.json").write_text(json.dumps(document | {"annotations": people}), encoding="utf-8")
    assert plan_of(recipe()).data.duplicates == ["6.png#6", "7.png#7"]


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_pckh_of_real_predictions(share):
    folder = shared("samples/pose/mpii")
    saved, expected = (
        loadmat(folder / "mpii_gt_val.mat"),
        json.loads((folder / "expected.json").read_bytes())[f"PCKh@{share}"],
    )
    truth = np.concatenate([saved["pos_gt_src"], 1 - saved["jnt_missing"][:, None]], 1).transpose(2, 0, 1)
    sizes = formats.HEAD_SIZE_PER_DIAGONAL * np.linalg.norm(np.diff(saved["headboxes_src"], axis=0)[0], axis=0)
    hits = metrics.pckh_hits(saved["pos_pred_src"].transpose(2, 0, 1), truth, sizes, formats.MPII.joints, share)
    assert 100 * np.nanmean(hits) == pytest.approx(expected["mean_weighted_by_count"], abs=1e-4)
    assert 100 * np.nanmean(np.delete(hits, [6, 7], 1), 0) == pytest.approx(
        list(expected["per_joint"].values()), abs=1e-4
    )


@pytest.mark.parametrize("name", ["coco", "coco_crowd"])
def test_ap_of_real_predictions(name):
    folder = shared(f"samples/pose/{name}")
    read = formats.read_annotations((folder / "person_keypoints.json").read_bytes(), name)
    results, expected = (
        json.loads((folder / file).read_bytes()) for file in ("keypoint_results.json", "expected.json")
    )
    sigmas = np.array(metrics.usual_sigmas(read.skeleton.joints))
    found = metrics.average_precision(results, read.coco["truth"], list(read.coco["files"]), sigmas)
    assert list(found.values()) == pytest.approx([value for value in expected.values() if value >= 0])


def test_pck_goes_by_the_torso():
    truth = np.array([[[0, 0, 1], [30, 40, 1], [5, 5, 1], [9, 9, 0]]], float)
    points = truth + np.array([[9.9, 0, 0], [0, 10.1, 0], [0, 0, 0], [99, 0, 0]])
    np.testing.assert_array_equal(
        metrics.pck_hits(points, truth, ["left_shoulder", "right_hip", "a", "b"]), [[1, 0, 1, np.nan]]
    )


def perfect_scores(plan, split):
    """Of a model that answers with the targets of the annotated person nearest each box."""
    source = plan.data.source
    annotated = [person for person in source.people if person.keypoints.any()]

    def model(batch):
        joints = []
        for name, transform in zip(batch.ids, batch.contexts, strict=True):
            box = next(person for person in source.people if person.id == name)
            others = [person for person in annotated if person.image == box.image]
            points = min(others, key=lambda person: abs(np.subtract(person.box, box.box)).sum()).keypoints[:, :2]
            joints.append(((points - transform[:, 2]) / transform[0, 0] - 1.5) / 4)
        return kdkit.Output(plan.task.targets(torch.tensor(np.array(joints), dtype=torch.float32)))

    return kdkit.Exam(model, plan.task, plan.data, torch.device("cpu"), "perfect").score(split)


def test_real_mpii_and_coco_files_with_a_detectors_boxes_score_a_perfect_model_highly():
    for name in ("mpii", "coco"):
        shutil.copytree(shared(f"samples/pose/{name}"), name, copy_function=shutil.copyfile)
        Path(name).chmod(0o755)
        Image.new("RGB", (64, 64)).save(Path(name, "blank.png"))
    people = json.loads(Path("mpii/mpii_val_first5.json").read_bytes())
    Path("mpii/train.json").write_text(
        json.dumps([person | {"image": "blank.png"} for person in people]), encoding="utf-8"
    )
    plan = plan_of(recipe("mpii", size=[256, 256]))
    assert plan.data.source.samples.targets[5, 0, :2].tolist() == [803, 710]
    assert perfect_scores(plan, "val") == {"pck": 1, "pckh": 1}

    document = json.loads(Path("coco/person_keypoints.json").read_bytes())
    blank = [{"id": image["id"], "file_name": "blank.png"} for image in document["images"]]
    Path("coco/train.json").write_text(json.dumps(document | {"images": blank}), encoding="utf-8")
    files = {"train": "train.json", "val": "person_keypoints.json"}
    plan = plan_of(recipe("coco", size=[256, 192], annotations=files, boxes="coco/person_detections.json"))
    assert (len(plan.data.rows["val"]), perfect_scores(plan, "val")["ap"]) == (12, pytest.approx(1))
    detected = perfect_scores(plan, "test")
    assert "pck" not in detected and 0.8 < detected["ap50"] <= 1
    assert Image.fromarray(plan.data.source.raw(0)["image"]).size == (64, 64)
