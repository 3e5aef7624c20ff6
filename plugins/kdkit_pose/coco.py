"""Reads COCO keypoint files, and a person detector's boxes in their images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import kdkit
from kdkit_pose.categories import choose_categories
from kdkit_pose.entries import box_of, numbers_of, parse_json, read_each
from kdkit_pose.people import Annotations, Person

AREA_PER_BOX = 0.53  # for a person whose outline is not given
COCO_PERSON = 1


def read_coco(document: dict[str, Any], origin: str, wanted: Sequence[str] | None) -> Annotations:
    if not document["annotations"]:
        raise kdkit.KdkitError(
            f"{origin} has no annotations: it lists {len(document['images'])} images, and its `annotations` is empty. "
            "Export it again once the joints are labelled and saved"
        )
    categories = choose_categories(document, origin, wanted)
    files = dict(read_each(document["images"], lambda _, image: (image["id"], str(image["file_name"])), origin))
    sizes = {i["id"]: (i["height"], i["width"]) for i in document["images"] if i.get("height") and i.get("width")}
    if repeated := [
        image for image, count in Counter(image["id"] for image in document["images"]).items() if count > 1
    ]:
        raise kdkit.KdkitError(f"{origin} has several images with the id {kdkit.first_few(repeated)}")
    listed = _by_text(files)
    truth: list[dict[str, Any]] = []
    left_out = Counter[str]()

    def read(number: int, entry: Any) -> Person | None:
        if (order := categories.orders.get(entry["category_id"])) is None:
            left_out[categories.left_out[entry["category_id"]]] += 1
            return None
        if (image := listed.get(str(entry["image_id"]), entry["image_id"])) not in files:
            raise ValueError(f"its image_id {image} is not among the `images`")
        has_joints, crowd = bool(entry.get("keypoints")), int(entry.get("iscrowd") or 0)
        points = numbers_of(entry, "keypoints", len(order), 3)[order] if has_joints else np.zeros((len(order), 3))
        labelled = points[:, 2] > 0
        if labelled.any() or entry.get("bbox"):
            box = box_of(entry) if labelled.any() else numbers_of(entry, "bbox", 4).tolist()
            about = {"image_id": image, "bbox": box, "area": float(entry.get("area") or AREA_PER_BOX * box[2] * box[3])}
            truth.append(about | {"keypoints": points.ravel(), "iscrowd": crowd, "num_keypoints": int(labelled.sum())})
        if crowd or not labelled.any():  # AP passes over predictions that fall on these
            left_out["in crowds" if crowd else "with a box and no labelled joint"] += 1
            return None
        if abs(points[labelled, :2]).max() <= 1 < min(box[2:]) / 4:
            raise ValueError("its `keypoints` look like fractions of the image; they must be pixels, as its `bbox` is")
        name, joints = f"{files[image]}#{entry.get('id', number)}", np.column_stack([points[:, :2], labelled])
        return Person(name, files[image], box, joints, image, image_size=sizes.get(image))

    people = read_each(document["annotations"], read, origin)
    coco = {"files": files, "sizes": sizes, "truth": truth}
    coco |= {"learnt": list(categories.orders), "categories": [*categories.orders, *categories.left_out]}
    return Annotations(origin, categories.skeleton, people, coco, left_out=left_out, remarks=categories.remarks)


def with_detections(annotations: Annotations, content: bytes, origin: str) -> Annotations:
    """The same images, with a detector's boxes in place of the annotated people."""
    if (coco := annotations.coco) is None or not isinstance(entries := parse_json(content, origin), list):
        raise kdkit.KdkitError(f"{origin} must be a list of COCO results, for annotations in COCO's format")
    files, sizes, listed = coco["files"], coco["sizes"], _by_text(coco["files"])
    blank, left_out = np.zeros((len(annotations.skeleton.joints), 3)), Counter[str]()
    # A detector numbers its classes as the annotations do or, if it has others, as COCO does.
    named = read_each(entries, lambda _, entry: entry.get("category_id"), origin)
    persons = coco["learnt"] if all(key in coco["categories"] for key in named) else [COCO_PERSON]

    def read(number: int, entry: Any) -> Person | None:
        if (image := listed.get(str(entry["image_id"]))) not in files or entry.get(
            "category_id", persons[0]
        ) not in persons:
            left_out["of other categories" if image in files else "in images that are not held out"] += 1
            return None
        name, score = f"{files[image]}#box{number}", float(entry["score"])
        return Person(name, files[image], box_of(entry), blank, image, box_score=score, image_size=sizes.get(image))

    if not (people := read_each(entries, read, origin)):
        raise kdkit.KdkitError(f"{origin} has no person in any image of {annotations.origin}")
    return replace(annotations, people=people, detected=True, left_out=left_out)


def _by_text(files: dict[Any, str]) -> dict[str, Any]:
    """The images' ids by their text, since some tools write an id as 7 in one list and "7" in another."""
    return {str(image): image for image in files}
