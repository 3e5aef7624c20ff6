"""What every source of images shares: decoding once into the store, and batches of views from there."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Discriminator, Field, PositiveFloat, Tag

import kdkit
from kdkit_vision import edge
from kdkit_vision.edge.pixels import shrunk
from kdkit_vision.edge.resample import is_kept_whole, sides_of
from kdkit_vision.listing import Listing
from kdkit_vision.views import Augment, AugmentOption, Blend, Look, named_augment, render

LARGEST_DEFAULT_SIZE = 224
MILD_CROPS = Augment(crop=0.05, stretch=0.05)  # for long images, whose ends count as much as their middle

Side = Annotated[int, Field(ge=8, le=2048)]
Size = Annotated[
    Annotated[Side, Tag("square")] | Annotated[list[Side], Field(min_length=2, max_length=2), Tag("sides")],
    Discriminator(lambda value: "sides" if isinstance(value, list) else "square"),
]
Share = Annotated[float, Field(gt=0, le=1)]
Ratio = Annotated[float, Field(ge=1)]
Means = Annotated[list[float], Field(min_length=3, max_length=3)]
Deviations = Annotated[list[PositiveFloat], Field(min_length=3, max_length=3)]


class ImageSource(kdkit.DataSource):
    view_options = ("augment", "size", "mean", "std", "centre_crop", "crop_up_to")

    class Rendering(kdkit.Options):
        size: Size
        mean: Means
        std: Deviations
        centre_crop: Share | None = None
        crop_up_to: Ratio | None = None
        interpolation: Literal["linear", "cubic"] = "linear"
        bgr: bool = False
        """The channels' order, which `mean` and `std` follow."""

    class Options(kdkit.PixelOptions):
        size: Size | None = None
        """The input's side, or [height, width], for models without their own. By default the images', up to 224."""
        mean: Means = Field(default=[0.485, 0.456, 0.406])
        """Subtracted from RGB values of 0 to 1, for models without their own."""
        std: Deviations = Field(default=[0.229, 0.224, 0.225])
        """What they are then divided by."""
        centre_crop: Share = 1.0
        """The plain input's side, as a share of the image's shorter one."""
        crop_up_to: Ratio | None = 1.6
        """An image whose sides differ by more than this factor is resized whole. With null, all are cropped."""
        keep: Side = 256
        """A large image is shrunk by a whole factor when it is read, but to no less than this on either side."""
        augment: AugmentOption = "auto"
        """Your own values, or a set by name. `auto` is `simclr` for a contrastive task, and otherwise the defaults."""

    def __init__(self, options: Any, workspace: kdkit.Workspace) -> None:
        super().__init__(options, workspace)
        self._compares_views = workspace.views_per_sample > 1
        listing = self.list_images(workspace.task_kind)
        self.contents, self._left_out = listing.contents, listing.left_out
        targets, labelled, classes = kdkit.encode_targets(
            listing.targets, workspace.task_kind, listing.classes, listing.origin
        )
        self._images = images = kdkit.DecodedImages(
            options,
            workspace,
            listing.origin,
            listing.ids,
            listing.read,
            self.contents,
            listing.reads_in_any_order,
            lambda image: shrunk(image, options.keep),
        )
        rendering = {"size": options.size or self._usual_size(), "mean": options.mean, "std": options.std}
        self.spec = kdkit.DataSpec(classes, rendering=self.Rendering(**rendering).model_dump())
        self.samples = kdkit.Samples(
            np.array(listing.ids),
            targets,
            np.array(listing.splits),
            listing.groups,
            images.digests,
            labelled,
            listing.group_names,
            images.source_digests,
        )

    def _usual_size(self) -> int | list[int]:
        """A square, or the shape of long images with no more pixels than the largest square has."""
        shapes = self._images.shapes[:, :0:-1]
        height, width = np.median(shapes, 0).tolist()
        if not is_kept_whole(height, width, 1, self.options.crop_up_to):
            return max(8, min(LARGEST_DEFAULT_SIZE, int(np.median(shapes.min(1)))))
        scale = min(1, LARGEST_DEFAULT_SIZE / (height * width) ** 0.5)
        return [min(2048, max(8, round(side * scale))) for side in (height, width)]

    def _settings(self) -> dict[str, Any]:
        """The model's rendering, with the data's options where it has none of its own."""
        own = self.rendering.model_dump(exclude_none=True)
        return {"centre_crop": self.options.centre_crop, "crop_up_to": self.options.crop_up_to} | dict(own)

    def caveats(self, rows: dict[str, np.ndarray]) -> list[str]:
        return [*self._left_out, *super().caveats(rows)]

    def fitted_options(self) -> dict[str, Any]:
        return self._images.fitted_options()

    @classmethod
    def former_defaults(cls, block: dict[str, Any]) -> dict[str, Any]:
        is_array = str(block.get("path")).lower().endswith(".npz")
        return {"pixel_range": "auto" if is_array else "full", "background": None, "crop_up_to": None}

    @abstractmethod
    def list_images(self, task_kind: str) -> Listing: ...

    @property
    def augment(self) -> Augment:
        chosen = self.options.augment
        if chosen == "auto":
            is_long = is_kept_whole(1, 1, self.spec.rendering["size"], self.options.crop_up_to)
            chosen = "simclr" if self._compares_views else MILD_CROPS if is_long else Augment()
        return (
            chosen if isinstance(chosen, Augment) else named_augment(chosen, min(sides_of(self.spec.rendering["size"])))
        )

    def raw(self, row: int) -> np.ndarray:
        return self._images.take([row])[0].T

    def synthetic_raw(self, generator: np.random.Generator) -> np.ndarray:
        width, height = np.median(self._images.shapes[:, 1:], 0).astype(int).tolist()
        return kdkit.made_up_image(generator, height, width)

    def edge(self) -> kdkit.Edge:
        settings = self._settings() | {"keep": self.options.keep}
        return kdkit.Edge(edge, settings | {"images": self._images.scale})

    def inputs(self, rows: np.ndarray, draws: kdkit.Draws | None, device: torch.device) -> torch.Tensor:
        return self.batch(rows, draws, device).inputs

    def batch(self, rows: np.ndarray, draws: kdkit.Draws | None, device: torch.device) -> kdkit.Batch:
        augment, rendering = self.augment, self.rendering
        batch = self.batch_with(
            render(self._images.take(rows), self._settings(), self._look(draws), device), rows, device
        )
        if draws is not None and augment.mixup + augment.cutmix:
            batch = self._blended(batch, rows, draws)
        inputs = batch.inputs.flip(1) if rendering.bgr else batch.inputs
        mean, std = (kdkit.to_device(x, device, inputs.dtype)[:, None, None] for x in (rendering.mean, rendering.std))
        return replace(batch, inputs=inputs.mul_(1 / (255 * std)).sub_(mean / std))

    def _look(self, draws: kdkit.Draws | None, purpose: str = "look") -> Look | None:
        whole_if = self.spec.rendering["size"], self.options.crop_up_to
        return None if draws is None else Look.drawn(self.augment, draws, purpose, whole_if)

    def _blended(self, batch: kdkit.Batch, rows: np.ndarray, draws: kdkit.Draws) -> kdkit.Batch:
        """A labelled image's partner is labelled too, so that the blend keeps a whole label."""
        blend, samples, views, device = (
            Blend.drawn(self.augment, draws),
            self.samples,
            batch.inputs,
            batch.inputs.device,
        )
        pools = self.training_rows, self.training_rows[samples.has_label[self.training_rows]]
        anyone, with_label = (
            pool[(blend.partner.numpy() * len(pool)).astype(int)] if len(pool) else rows for pool in pools
        )
        partners, chosen = np.where(samples.has_label[rows], with_label, anyone), np.flatnonzero(blend.share.numpy())
        if len(chosen) and (look := self._look(draws, "partner's look")):
            index = kdkit.to_device(chosen, device)
            others = render(self._images.take(partners[chosen]), self._settings(), look[index], device)
            views[index] = views[index].lerp_(others, blend.weights(chosen, views.shape[2:], device))
        target, share = (kdkit.to_device(values, device) for values in (samples.targets[partners], blend.share))
        return replace(batch, mix=kdkit.Mix(samples.ids[partners].tolist(), target, share))
