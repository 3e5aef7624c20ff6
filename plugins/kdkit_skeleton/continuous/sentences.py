"""The `sentences` data source."""

import math
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

import kdkit
from kdkit_skeleton.continuous import SEQUENCES
from kdkit_skeleton.continuous.joining import JOINED
from kdkit_skeleton.edge.preparer import FRAME_MULTIPLE, MOST_FRAMES, frames_at
from kdkit_skeleton.keypoints import FromFiles
from kdkit_skeleton.views import SentenceAugment, view_times

BLANK = "<blank>"


class Sentences(FromFiles):
    """Keypoint clips, each labelled with a sequence of glosses that spaces separate."""

    name = "sentences"
    default_task = "ctc"
    view_options = ("augment", "rate")
    open_frames = (FRAME_MULTIPLE, MOST_FRAMES)

    class Options(FromFiles.Options):
        rate: Annotated[float, Field(ge=1, le=240)] = 12.0
        """The frames a second that models read. `signconv` has a step for every 4 of them, and `stagcn` every 8."""
        augment: SentenceAugment = SentenceAugment()

    def __init__(self, options: Any, workspace: kdkit.Workspace) -> None:
        if workspace.task_kind != SEQUENCES:
            raise kdkit.KdkitError("sentences are for the task `ctc`; clips of one class each are `keypoints`")
        super().__init__(options, workspace)
        clips = self.clips
        self.synthetic = all(name.startswith(JOINED) for name in clips.ids.tolist())
        self._natural = frames_at(options.rate, self.lengths, clips.rates).astype(int)
        if too_long := clips.ids[self._natural > MOST_FRAMES].tolist():
            raise kdkit.KdkitError(
                f"{clips.origin}: a sentence may last {MOST_FRAMES / options.rate:.0f} s at this data.rate; "
                f"cut {kdkit.first_few(too_long)}"
            )
        # Every sentence is padded to one length, so that teachers' outputs can be stored. Models pass over padding.
        self._padded = FRAME_MULTIPLE * math.ceil(self._natural.max() / FRAME_MULTIPLE)
        glosses, targets = _numbered(clips.classes)
        targets = targets[clips.labels] * (clips.labels >= 0)[:, None]
        self.samples = replace(self.samples, targets=targets)
        # CTC needs a step for each gloss, and a blank between two of the same.
        steps = (targets > 0).sum(1) + ((targets[:, 1:] == targets[:, :-1]) & (targets[:, 1:] > 0)).sum(1)
        room = np.where(self.samples.splits == "train", self._natural / steps.clip(1), MOST_FRAMES)
        timing = {"frames": self._padded, "rate": options.rate, "frames_a_gloss": float(room.min())}
        display = self.spec.display | timing | {"quickest": str(clips.ids[room.argmin()])}
        self.spec = replace(self.spec, classes=[BLANK, *glosses], display=display)
        self.sign_seconds = float(np.median((self.raised_seconds / steps.clip(1))[clips.labels >= 0]))

    def differences(self, trained_on: kdkit.DataSpec) -> list[str]:
        if (rate := trained_on.display.get("rate", self.options.rate)) == self.options.rate:
            return super().differences(trained_on)
        return [
            *super().differences(trained_on),
            f"The model was trained at data.rate {rate:g}, and is less accurate at others.",
        ]

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"rate": self.options.rate}

    def synthetic_raw(self, generator: np.random.Generator) -> dict[str, Any]:
        """One sign over and over, for as long as a usual sentence."""
        raw, row = super().synthetic_raw(generator), np.argsort(self._natural)[len(self._natural) // 2]
        frames = np.arange(self.lengths[row]) % len(raw["keypoints"])
        return raw | {"keypoints": raw["keypoints"][frames], "fps": float(self.clips.rates[row])}

    def inputs(self, rows: np.ndarray, draws: kdkit.Draws | None, device: torch.device) -> torch.Tensor:
        natural, augment = self._natural[rows, None], self.options.augment
        if draws is not None:
            stretch = draws.on("cpu").uniform("pace", 1, low=1 - augment.pace, high=1 + augment.pace).numpy()
            natural = np.round(natural * stretch).clip(1, self._padded)
        frames = np.arange(self._padded)
        times = (frames / (natural - 1).clip(1)).clip(max=1)
        if draws is not None:
            times = view_times(draws.on("cpu"), torch.from_numpy(times), augment.warp).numpy()
        clips = self.varied(self.frames_at(rows, times, device), rows, draws)
        return self.laid_out(clips * kdkit.to_device(frames < natural, device)[:, :, None, None])

    def batch(self, rows: np.ndarray, draws: kdkit.Draws | None, device: torch.device) -> kdkit.Batch:
        return replace(super().batch(rows, draws, device), contexts=[self._padded / self.options.rate] * len(rows))


def _numbered(sentences: list[str]) -> tuple[list[str], np.ndarray]:
    """The glosses, and each sentence's numbers among them, from 1 and followed by zeros. Letter case is ignored."""
    spellings: dict[str, str] = {}
    for gloss in sorted({gloss for sentence in sentences for gloss in sentence.split()}):
        spellings.setdefault(gloss.casefold(), gloss)
    numbers = {key: number for number, key in enumerate(sorted(spellings), 1)}
    rows = [[numbers[gloss.casefold()] for gloss in sentence.split()] for sentence in sentences]
    width = max(map(len, rows))
    return [spellings[key] for key in numbers], np.array([row + [0] * (width - len(row)) for row in rows], np.int64)
