"""The YAML file of a YOLO-pose data set. Its `download` script, like every other key not named here, is ignored."""

from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError
from ruamel.yaml import YAML, YAMLError

import kdkit
from kdkit_pose.people import numbered_joints

_COCO_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_COCO_JOINTS = ["nose", *(f"{side}_{part}" for part in _COCO_PARTS for side in ("left", "right"))]
_COCO_OPPOSITES = [0, *(joint for left in range(1, 17, 2) for joint in (left + 1, left))]

type Places = str | list[str] | None


class YoloConfig(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    kpt_shape: tuple[Annotated[int, Field(ge=1, le=10**4)], Literal[2, 3]]
    path: str | None = None
    train: Places = None
    val: Places = Field(default=None, validation_alias=AliasChoices("val", "valid", "validation"))
    test: Places = None
    nc: Annotated[int, Field(ge=1, le=10**4)] = 1
    names: dict[int, str] | list[str] | None = None
    kpt_names: dict[str, list[str]] | list[str] | None = None
    flip_idx: list[int] | None = None

    @property
    def splits(self) -> dict[str, list[str]]:
        given = {"train": self.train, "val": self.val, "test": self.test}
        return {split: [places] if isinstance(places, str) else places for split, places in given.items() if places}

    @property
    def classes(self) -> dict[int, str]:
        names = self.names or list(map(str, range(self.nc)))
        return names if isinstance(names, dict) else dict(enumerate(names))

    def joints_of(self, number: int) -> list[str]:
        """That class's. A count of 17 alone does not make them COCO's; with COCO's mirror pairs, it does."""
        if self.kpt_names and isinstance(self.kpt_names, dict):
            return self.kpt_names.get(str(number)) or self.kpt_names.get(self.classes.get(number, ""), [])
        if self.kpt_names and isinstance(self.kpt_names, list):
            return self.kpt_names
        return _COCO_JOINTS if self.flip_idx == _COCO_OPPOSITES else numbered_joints(self.kpt_shape[0])


def read_config(text: str, origin: str) -> YoloConfig:
    try:
        config = YoloConfig.model_validate(YAML(typ="safe", pure=True).load(text))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc'][:1]))}: {fault['msg']}" for fault in error.errors())
        raise kdkit.KdkitError(f"{origin} is not as YOLO-pose has it: {kdkit.first_few(faults, 3)}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise kdkit.KdkitError(f"{origin} is not valid YAML: {error}") from None
    count, flips = config.kpt_shape[0], config.flip_idx
    if flips and (sorted(flips) != list(range(count)) or any(flips[flips[at]] != at for at in flips)):
        raise kdkit.KdkitError(f"{origin}: flip_idx must give each of the {count} joints its opposite, and is {flips}")
    if any(len(config.joints_of(number)) not in (0, count) for number in config.classes):
        raise kdkit.KdkitError(f"{origin}: kpt_names must name the {count} joints of kpt_shape")
    if not config.splits:
        raise kdkit.KdkitError(f"{origin} does not say where its images are, as `train: images/train` would")
    return config
