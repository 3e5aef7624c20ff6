"""Synthetic sign clips, so that the whole flow can be tried with no download."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

import kdkit
from kdkit_skeleton import puppet
from kdkit_skeleton.clips import Clips
from kdkit_skeleton.layouts import SIGN27
from kdkit_skeleton.signs import SignSource

HELD_OUT_SIGNERS = 0.2  # the share for validation, and as many again for the test


class SyntheticSigns(SignSource):
    """Made-up signs from a procedural signer. Scores on them say nothing about real signing."""

    name = "synthetic_signs"
    synthetic = True

    class Options(SignSource.Options):
        classes: Annotated[int, Field(ge=2, le=2000)] = 20
        signers: Annotated[int, Field(ge=3, le=1000)] = 20
        """Each signs every class. A fifth of them are for validation, and a fifth for the test."""
        repeats: Annotated[PositiveInt, Field(le=100)] = 1
        """Clips of each sign by each signer."""

    def read(self, workspace: kdkit.Workspace) -> Clips:
        options = self.options
        signs = [puppet.invent_sign(number) for number in range(options.classes)]
        signers = [puppet.invent_signer(number) for number in range(options.signers)]
        takes = np.array(list(np.ndindex(options.signers, options.classes, options.repeats)))
        clips = [puppet.perform(signs[sign], signers[signer], (signer, sign, take)) for signer, sign, take in takes]
        held_out = max(1, round(HELD_OUT_SIGNERS * options.signers))
        splits = np.array(["train"] * (options.signers - 2 * held_out) + ["val"] * held_out + ["test"] * held_out)
        return Clips(
            origin="the synthetic data",
            keypoints=np.concatenate(clips),
            joints=SIGN27.joints,
            channels=["x", "y"],
            classes=[f"sign{number:02}" for number in range(options.classes)],
            lengths=np.array([len(clip) for clip in clips]),
            labels=takes[:, 1],
            signers=takes[:, 0],
            splits=splits[takes[:, 0]],
            ids=np.array([f"signer{signer}-sign{sign}-{take}" for signer, sign, take in takes]),
        )
