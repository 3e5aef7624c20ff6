"""What the skeleton models share as components."""

from typing import Annotated, Any

from pydantic import Field

import kdkit
from kdkit_skeleton.continuous import SEQUENCES
from kdkit_skeleton.layouts import SIGN27, Layout, resolve_layout
from kdkit_skeleton.models.streams import SamSlrStream, Stream, Streams

StreamNames = Annotated[list[Stream], Field(min_length=1)]
Width = Annotated[float, Field(gt=0, le=16)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


class SkeletonModel(kdkit.Architecture):
    head_layer = "fc"
    bound_to = ("streams",)
    reads_sentences = False

    def __init__(self, options: Any, data: kdkit.DataSpec) -> None:
        if "layout" not in data.details:
            raise kdkit.KdkitError(f"'{self.name}' reads skeletons, but this data has no joint layout")
        if data.task_kind == SEQUENCES and not self.reads_sentences:
            raise kdkit.KdkitError(f"'{self.name}' classifies whole clips; signconv and stagcn also read sentences")
        layout = data.details["layout"]
        self.layout = resolve_layout(layout if isinstance(layout, str) else Layout.model_validate(layout))
        super().__init__(options, data)

    def input_streams(self) -> Any:
        names, dimensions = self.options.streams, self.data.details.get("dimensions", 2)
        if self.rendering.get("units") != "sam_slr":
            return Streams(names, self.layout, dimensions)
        if self.layout != SIGN27 or dimensions != 2 or len(names) > 1 or names == ["local"]:
            raise kdkit.KdkitError("SAM-SLR's models read one of its four `streams`, on the layout sign27 in 2-D")
        return SamSlrStream(names[0], self.layout)


def scaled(channels: int, width: float, multiple: int = 8) -> int:
    return max(1, round(channels * width / multiple)) * multiple
