"""Made-up stick figures, for trying a recipe without a download."""

from typing import Annotated

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field

import kdkit
from kdkit_pose.people import Annotations, Person, Skeleton
from kdkit_pose.source import PoseSource

SIDE = 80
FIGURE = Skeleton(["neck", "head", "left_hand", "right_hand", "pelvis"], [[0, 1], [0, 2], [0, 3], [0, 4]])
_USUAL_POSE = np.array([[0, 0], [0, -14], [20, 2], [-20, 2], [0, 26]])
_COLOURS = ["yellow", "cyan", "cyan", "magenta"]


class SyntheticPoses(PoseSource):
    """SYNTHETIC stick figures of five joints."""

    name = "synthetic_poses"
    synthetic = True

    class Options(PoseSource.Options):
        count: Annotated[int, Field(ge=10, le=10**5)] = 200
        """Figures in all; a fifth are for testing."""

    def read_annotations(self) -> dict[str, Annotations]:
        people = [_figure(number) for number in range(self.options.count)]
        parts = {"train": people[len(people) // 5 :], "test": people[: len(people) // 5]}
        return {split: Annotations("synthetic poses", FIGURE, part) for split, part in parts.items()}

    def decode_images(self, workspace: kdkit.Workspace) -> tuple[kdkit.DecodedImages, np.ndarray]:
        names = [person.image for person in self.people]
        images = kdkit.DecodedImages(
            self.options, workspace, "synthetic poses", names, lambda row: _drawn(self.people[row])
        )
        return images, np.arange(len(names))


def _figure(number: int) -> Person:
    generator = np.random.default_rng(number)
    points = _USUAL_POSE + generator.uniform(-7, 7, (len(_USUAL_POSE), 2)) + generator.uniform(32, 42, 2)
    box = [*(points.min(0) - 4), *(np.ptp(points, axis=0) + 8)]
    return Person(f"figure{number}", f"figure{number}", box, np.column_stack([points, np.ones(len(points))]))


def _drawn(person: Person) -> np.ndarray:
    picture = Image.new("RGB", (SIDE, SIDE), (40, 40, 40))
    pen = ImageDraw.Draw(picture)
    for ends, colour in zip(FIGURE.edges, _COLOURS, strict=True):
        pen.line(person.keypoints[ends, :2].ravel().tolist(), colour, 3)
    return np.asarray(picture)
