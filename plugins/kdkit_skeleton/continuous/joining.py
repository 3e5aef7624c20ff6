"""Makes synthetic sentences from clips of single signs, for where there is no continuous corpus."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import kdkit
from kdkit_skeleton.clips import Clips
from kdkit_skeleton.edge import Preparer
from kdkit_skeleton.edge.preparer import frames_at
from kdkit_skeleton.edge.resample import blend, sampled
from kdkit_skeleton.edge.streaming.rest import LOWERED_BELOW, Hands
from kdkit_skeleton.source import ClipSource

JOINED = "joined/"
"""How their ids begin, which is what marks them as synthetic."""

SIGNS = (2, 6)  # in a sentence
PAUSE_CHANCE = 0.3
PAUSE_SECONDS = (0.2, 0.8)  # on top of the rest that the two clips have at their ends
TRANSITION_SECONDS = (0.2, 0.4)
STROKE_MARGIN = 0.3  # a hand this far below its usual height in the sign is still rising, or already falling
PIXELS = 100  # to a shoulder width, so that no reader takes the points for fractions of a frame


@dataclass(frozen=True)
class _Sign:
    frames: np.ndarray
    stroke: slice


def join_signs(options: dict[str, Any], uses: int) -> Clips:
    """`options` are those of a `keypoints` block. Its splits are the ones that a run on those clips has."""
    source, rows_of = kdkit.open_data({"use": "keypoints", **options})
    assert isinstance(source, ClipSource)
    clips, rng = source.clips, np.random.default_rng(options.get("seed", 0))
    fps, labelled = float(np.median(clips.rates)), np.flatnonzero(clips.labels >= 0)
    signs = _signs(clips, source.settings(), np.concatenate(list(rows_of.values())), fps)
    sentences = [
        (split, rows)
        for split, own in rows_of.items()
        for rows in _deal(np.intersect1d(own, labelled), clips.signers, uses, rng)
    ]
    frames = [_sentence([signs[row] for row in rows], fps, rng) for _, rows in sentences]
    glosses = ["_".join(name.split()) for name in clips.classes]
    texts = [" ".join(glosses[clips.labels[row]] for row in rows) for _, rows in sentences]
    classes, labels = np.unique(texts, return_inverse=True)
    signers = [set(clips.signers[rows].tolist()) for _, rows in sentences]
    return Clips(
        origin=clips.origin,
        keypoints=np.concatenate(frames),
        joints=source.layout.joints,
        channels=list("xyz"[: source.options.dimensions]),
        classes=classes.tolist(),
        lengths=np.array([len(sentence) for sentence in frames]),
        labels=labels,
        signers=np.array([found.pop() if len(found) == 1 else -1 for found in signers]),
        splits=np.array([split for split, _ in sentences]),
        ids=np.array([f"{JOINED}{n}/" + "+".join(clips.ids[rows]) for n, (_, rows) in enumerate(sentences)]),
        fps=np.full(len(sentences), fps),
        estimator=clips.estimator,
    )


def _signs(clips: Clips, settings: dict[str, Any], rows: np.ndarray, fps: float) -> dict[int, _Sign]:
    """By row, at one rate, and with the rest at their ends, as a sentence keeps it."""
    preparer, hands, signs = Preparer(settings | {"rate": fps}), Hands(settings), {}
    for row in rows.tolist():
        clip = preparer.normalise(clips.raw(row))
        clip = sampled(clip, np.linspace(0, 1, int(frames_at(fps, len(clip), clips.rates[row]))))
        heights = hands.heights(clip)
        raised = heights[heights < LOWERED_BELOW]
        high = np.flatnonzero(heights <= (np.median(raised) + STROKE_MARGIN if len(raised) else np.inf))
        signs[row] = _Sign(clip, slice(high[0], high[-1] + 1))
    return signs


def _deal(rows: np.ndarray, signers: np.ndarray, uses: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Each sentence's rows. One signer's clips stay together."""
    for _ in range(uses):
        order = rng.permutation(rows)
        order = order[np.argsort(signers[order], kind="stable")]
        while len(order):
            count = rng.integers(*SIGNS, endpoint=True)
            yield order[:count]
            order = order[count:]


def _sentence(signs: list[_Sign], fps: float, rng: np.random.Generator) -> np.ndarray:
    """At a pause the hands fall and rise as they do in the clips. Elsewhere they go straight to the next stroke."""
    pauses = [True, *(rng.random(len(signs) - 1) < PAUSE_CHANCE), True]
    parts: list[np.ndarray] = []
    for sign, after_pause, before_pause in zip(signs, pauses, pauses[1:], strict=False):
        frames = sign.frames[None if after_pause else sign.stroke.start : None if before_pause else sign.stroke.stop]
        if parts:
            count = max(1, round(fps * rng.uniform(*(PAUSE_SECONDS if after_pause else TRANSITION_SECONDS))))
            eased = (1 - np.cos(np.pi * np.arange(1, count + 1) / (count + 1))) / 2
            parts.append(blend(parts[-1][-1], frames[0], eased[:, None, None]))
        parts.append(frames)
    whole = np.concatenate(parts)
    return np.where(whole[..., -1:] > 0, PIXELS * (whole[..., :-1] + 3), np.nan).astype(np.float32)
