"""The synthetic signer's clips, and recordings made of them. All are at 30 frames a second."""

import numpy as np

from kdkit_skeleton import puppet
from support.clips import pack

SIGNS = 4


def performed(sign, signer=13, take=50):
    return puppet.perform(puppet.invent_sign(sign), puppet.invent_signer(signer), (signer, sign, take))


def held(frame, seconds, jitter=1.0):
    return frame + np.random.default_rng(0).normal(0, jitter, (round(30 * seconds), *frame.shape))


def recording(signs, pause=0.7, signer=13):
    """The frames, and each sign's first and last second."""
    parts, spans = [held(performed(0, signer)[0], pause)], []
    for sign in signs:
        start = sum(map(len, parts)) / 30
        parts += [clip := performed(sign, signer), held(clip[-1], pause)]
        spans.append((start, start + len(clip) / 30))
    return np.concatenate(parts), spans


def packed_signs(path="signs.npz", signers=10):
    takes = list(np.ndindex(signers, SIGNS))
    return pack(
        path,
        [performed(sign, signer) for signer, sign in takes],
        classes=[f"sign {number}" for number in range(SIGNS)],
        labels=[sign for _, sign in takes],
        signers=[signer for signer, _ in takes],
        splits=[["val", "test"][signer] if signer < 2 else "train" for signer, _ in takes],
        fps=30,
    )
