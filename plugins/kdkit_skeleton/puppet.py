"""A procedural signer on the `sign27` joints. Points are complex numbers, in shoulder widths, with y down."""

from dataclasses import dataclass

import numpy as np

from kdkit_skeleton.layouts import SIGN27, Layout

SHOULDERS = np.array([0.5, -0.5])  # the signer's left is on the viewer's right
NOSE = -0.6j
RESTING_WRIST = -0.45 + 1.5j
ARM = 1.5
PALM = 0.22
FINGER_ANGLES = np.array([0.3, 0.1, -0.1, -0.3])

# Signs draw on a small stock of places and hand shapes, as real ones do, so that some are easy to confuse.
PLACES = np.array([-0.2 - 0.5j, -0.1 - 0.1j, -0.15 + 0.45j, -0.7 + 0.1j])
HAND_SHAPES = np.array(  # how far the thumb and each finger are stretched
    [[1, 1, 1, 1, 1], [0, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 1, 1, 0, 0], [1, 0, 0, 0, 1], [1, 0.4, 0.4, 0.4, 0.4]]
)


@dataclass(frozen=True)
class Sign:
    place: complex
    stroke: complex
    roundness: float
    beats: float
    pointing: float
    shapes: np.ndarray
    """At the start and at the end."""
    two_handed: bool


@dataclass(frozen=True)
class Signer:
    pixels: float
    position: complex
    lean: float
    accent: complex
    reach: float
    frames: float
    left_handed: bool


def invent_sign(number: int) -> Sign:
    rng = np.random.default_rng([1, number])
    return Sign(
        place=rng.choice(PLACES),
        stroke=rng.uniform(0.15, 0.35) * np.exp(0.25j * np.pi * rng.integers(8)),
        roundness=float(rng.choice([0.0, 0.0, 1.0])),
        beats=float(rng.choice([0.5, 1.0, 2.0])),
        pointing=float(rng.choice([-np.pi / 2, -np.pi / 4, 0.0])),
        shapes=HAND_SHAPES[rng.integers(len(HAND_SHAPES), size=2)],
        two_handed=rng.random() < 0.4,
    )


def invent_signer(number: int) -> Signer:
    rng = np.random.default_rng([2, number])
    return Signer(
        pixels=rng.uniform(80, 200),
        position=complex(rng.uniform(400, 880), rng.uniform(250, 350)),
        lean=rng.normal(0, 0.06),
        accent=complex(*rng.normal(0, 0.1, 2)),
        reach=rng.uniform(0.7, 1.3),
        frames=rng.uniform(24, 48),
        left_handed=rng.random() < 0.15,
    )


def perform(sign: Sign, signer: Signer, take: tuple[int, ...]) -> np.ndarray:
    """One clip, [frames, 27, 2] in pixels, as an imperfect pose estimator would report it."""
    rng = np.random.default_rng([3, *take])
    time = np.linspace(0, 1, round(signer.frames * rng.uniform(0.8, 1.25))) ** rng.uniform(0.8, 1.25)
    raised = np.sin(np.pi / 2 * np.clip(np.minimum(time, 1 - time) / 0.2, 0, 1)) ** 2
    along = np.clip((time - 0.2) / 0.6, 0, 1)
    phase = 2 * np.pi * sign.beats * along
    stroke = sign.stroke * signer.reach * np.exp(1j * rng.normal(0, 0.3))
    path = sign.place + signer.accent + complex(*rng.normal(0, 0.08, 2))
    path = path + stroke * (np.cos(phase) + 1j * sign.roundness * np.sin(phase))
    shapes = np.clip(sign.shapes + rng.normal(0, 0.25, (2, 5)), 0, 1)
    stretch = shapes[0] + (shapes[1] - shapes[0]) * along[:, None]
    pointing = sign.pointing + rng.normal(0, 0.3)

    right = _right_arm(path, raised, pointing, stretch, rng)
    left = -_right_arm(path, raised * sign.two_handed, pointing, stretch, rng).conj()
    if signer.left_handed:
        left, right = -right.conj(), -left.conj()
    trunk = np.broadcast_to([NOSE, *SHOULDERS], (len(time), 3))
    joints = np.concatenate(
        [trunk, left[:, :1], right[:, :1], left[:, 1:2], right[:, 1:2], left[:, 2:], right[:, 2:]], 1
    )
    joints = joints + rng.normal(0, 0.015, (*joints.shape, 2)) @ np.array([1, 1j])
    pixels = signer.position + signer.pixels * joints * np.exp(1j * signer.lean)
    return np.stack([pixels.real, pixels.imag], axis=2).astype(np.float32)


def made_up_clip(layout: Layout, dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """Any sign on any layout, [frames, joints, dimensions]. A joint that the puppet lacks hangs from its parent."""
    sign, signer, take = rng.integers(2**31, size=3).tolist()
    performed = perform(invent_sign(sign), invent_signer(signer), (take,))
    clip = np.zeros((len(performed), len(layout.joints), 3), np.float32)
    clip[..., :2] = performed[:, :1]
    for parent, child in layout.bones():
        clip[:, child] = clip[:, parent] + rng.normal(0, 20, 3) + rng.normal(0, 1, (len(clip), 3)).cumsum(0)
    for joint, name in enumerate(layout.joints):
        if name in SIGN27.joints:
            clip[:, joint, :2] = performed[:, SIGN27.joints.index(name)]
    return clip[..., :dimensions]


def _right_arm(
    path: np.ndarray, raised: np.ndarray, pointing: float, stretch: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """[frames, 12]: elbow, wrist and the hand's ten joints."""
    wrist = RESTING_WRIST + (path - RESTING_WRIST) * raised
    span = wrist - SHOULDERS[1]
    bend = np.sqrt(np.maximum(ARM**2 - np.abs(span) ** 2, 0)) / 2
    elbow = SHOULDERS[1] + span / 2 + bend * np.exp(0.6j * np.pi)
    rays = np.exp(1j * (pointing + FINGER_ANGLES))
    bases = np.broadcast_to(PALM * rays, (len(wrist), 4))
    tips = bases + PALM * rays * (1.3 * stretch[:, 1:] - 0.4)
    thumb = PALM * np.exp(1j * (pointing + 0.3 + 0.8 * stretch[:, :1])) * (0.7 + 0.5 * stretch[:, :1])
    fingers = np.stack([bases, tips], axis=2).reshape(-1, 8)
    hand = wrist[:, None] + np.concatenate([np.zeros_like(thumb), thumb, fingers], axis=1)
    # The estimator loses a hand that rests out of the picture, and now and then one in plain sight.
    hand[(raised < 0.1) | (rng.random(len(wrist)) < 0.1)] = complex(np.nan, np.nan)
    return np.concatenate([elbow[:, None], wrist[:, None], hand], axis=1)
