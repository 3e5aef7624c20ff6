"""What every source of poses shares: a sample is one person's box, and its target that person's joints."""

from abc import abstractmethod
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

import kdkit
from kdkit_pose.edge import crops
from kdkit_pose.edge.peaks import FIRST_CENTRE, STRIDE
from kdkit_pose.people import Annotations
from kdkit_pose.warps import Augment, varied, warped

# A joint further outside the maps than this, in their pixels, leaves no trace on them.
REACH_OF_A_JOINT = 6

Side = Annotated[int, Field(ge=16, le=2048, multiple_of=STRIDE)]


class PoseSource(kdkit.DataSource):
    default_task = "heatmaps"
    group_noun = "image"
    view_options = ("augment", "size", "mirror")

    class Options(kdkit.PixelOptions):
        size: Annotated[list[Side], Field(min_length=2, max_length=2)] = Field(default=[256, 256])
        """The input's height and width."""
        mirror: list[Annotated[list[str], Field(min_length=2, max_length=2)]] | None = None
        """The joints that trade places in a mirror image. By default those whose names differ in their side."""
        augment: Augment = Augment()

    def __init__(self, options: Any, workspace: kdkit.Workspace) -> None:
        super().__init__(options, workspace)
        self.annotations = self.read_annotations()
        first, *others = self.annotations.values()
        for other in others:
            if other.skeleton.joints != first.skeleton.joints:
                raise kdkit.KdkitError(f"{first.origin} and {other.origin} have different joints")
        skeleton = first.skeleton
        details = {"size": options.size, "mirrored_order": skeleton.mirrored_order(options.mirror)}
        self.spec = kdkit.DataSpec(skeleton.joints, details, display={"edges": skeleton.edges})
        self.people = people = [person for split in self.annotations.values() for person in split.people]
        self.files = [split for split, annotations in self.annotations.items() for _ in annotations.people]
        """For each row, the key in `annotations` of the file that it is from."""
        for empty in (split for split in self.annotations.values() if not split.people):
            raise kdkit.KdkitError(f"{empty.origin} has nobody with a labelled joint")
        self._images, self._image_rows = self.decode_images(workspace)
        self._boxes = np.array([person.box for person in people])
        heads = np.array([person.head_size for person in people])[:, None, None].repeat(len(skeleton.joints), 1)
        targets = np.concatenate([np.stack([person.keypoints for person in people]), heads], 2).astype(np.float32)
        digests = self._images.digests[self._image_rows]  # nobody is held out whose picture is trained on
        pictures = np.array([digest.hex() for digest in digests.tolist()])
        ids = np.array([person.id for person in people])
        self.samples = kdkit.Samples(
            ids,
            targets,
            np.array(self.files),
            self._image_rows,
            digests,
            group_names=pictures,
            test_repeats_val=any(split.detected for split in self.annotations.values()),
        )

    @abstractmethod
    def read_annotations(self) -> dict[str, Annotations]:
        """By split."""

    @abstractmethod
    def decode_images(self, workspace: kdkit.Workspace) -> tuple[kdkit.DecodedImages, np.ndarray]:
        """The images, and which of them each of `self.people` is in."""

    def raw(self, row: int) -> dict[str, np.ndarray]:
        return {"image": self._images.take([self._image_rows[row]])[0], "box": self._boxes[row]}

    def synthetic_raw(self, generator: np.random.Generator) -> dict[str, np.ndarray]:
        height, width = self.options.size
        box = np.array([width, height] * 2) * generator.uniform([0.1, 0.1, 0.5, 0.5], [0.2, 0.2, 0.8, 0.8])
        return {"image": kdkit.made_up_image(generator, height, width), "box": box}

    def edge(self) -> kdkit.Edge:
        return kdkit.Edge(crops, {"size": self.options.size, "images": self._images.scale})

    def fitted_options(self) -> dict[str, Any]:
        return self._images.fitted_options()

    @classmethod
    def former_defaults(cls, block: dict[str, Any]) -> dict[str, Any]:
        return {"pixel_range": "full", "background": None}

    def inputs(self, rows: np.ndarray, draws: kdkit.Draws | None, device: torch.device) -> torch.Tensor:
        return self.batch(rows, draws, device).inputs

    def batch(self, rows: np.ndarray, draws: kdkit.Draws | None, device: torch.device) -> kdkit.Batch:
        """Its `target` is [batch, joints, 3]: x and y in the heatmaps' pixels, and 1 for a joint that counts."""
        size, order = self.options.size, np.array(self.spec.details["mirrored_order"])
        transforms = crops.box_transforms(self._boxes[rows], size)
        if draws is not None:
            has_sides = bool((order != np.arange(len(order))).any())
            transforms = varied(transforms, size, self.options.augment, draws.on("cpu"), has_sides)
        images = warped(self._images.take(self._image_rows[rows]), transforms, size, device)
        mean, std = (kdkit.to_device(values, device)[:, None, None] for values in (crops.MEAN, crops.STD))
        images.mul_(1 / (255 * std)).sub_(mean / std)

        joints, linear = self.samples.targets[rows], transforms[:, :, :2]
        joints = np.where((np.linalg.det(linear) < 0)[:, None, None], joints[:, order], joints)
        in_input = (joints[..., :2] - transforms[:, None, :, 2]) @ np.linalg.inv(linear).transpose(0, 2, 1)
        points, last = (in_input - FIRST_CENTRE) / STRIDE, np.array(size[::-1]) / STRIDE - 1
        counts = (joints[..., 2] > 0) & ((points >= -REACH_OF_A_JOINT) & (points <= last + REACH_OF_A_JOINT)).all(2)
        target = kdkit.to_device(np.concatenate([points, counts[..., None]], 2), device, torch.float32)
        labelled = torch.ones(len(rows), dtype=torch.bool, device=device)
        return kdkit.Batch(images, self.samples.ids[rows].tolist(), target, labelled, contexts=list(transforms))
