"""A drawn signer, just lifelike enough for MediaPipe's networks to find the body and the hands."""

import functools

import cv2
import numpy as np

SKIN, CREASE, SHIRT, WALL = (214, 160, 128), (150, 100, 80), (40, 70, 130), (205, 210, 205)
HAIR = (50, 35, 25)
MIDDLE, SHOULDERS = np.array([240, 150]), 110
# Each finger's knuckle and tip, from the wrist, in pixels. The thumb is first.
FINGERS = [
    ((10, -10), (33, -32)),
    ((11, -33), (19, -67)),
    ((2, -35), (3, -73)),
    ((-6, -33), (-12, -68)),
    ((-13, -29), (-25, -55)),
]


@functools.cache
def _torso():
    image = np.full((360, 480, 3), WALL, np.uint8)
    _limb(image, (240, 110), (240, 150), 34, SKIN)
    cv2.fillPoly(image, [np.array([(185, 140), (295, 140), (285, 320), (195, 320)])], SHIRT)
    cv2.rectangle(image, (194, 315), (286, 360), (50, 50, 50), -1)
    cv2.ellipse(image, (240, 72), (38, 44), 0, 0, 360, HAIR, -1)
    cv2.ellipse(image, (240, 86), (31, 40), 0, 0, 360, SKIN, -1)
    for x in (227, 253):
        cv2.ellipse(image, (x, 80), (7, 3), 0, 0, 360, (240, 240, 240), -1)
        cv2.circle(image, (x, 80), 3, HAIR, -1)
        _limb(image, (x - 7, 72), (x + 7, 72), 2, HAIR)
    _limb(image, (236, 97), (244, 97), 2, CREASE)
    cv2.ellipse(image, (240, 109), (10, 3), 0, 0, 360, (165, 80, 80), -1)
    return image


def _limb(image, start, end, width, colour):
    ends = (tuple(np.round(16 * np.array(place)).astype(int).tolist()) for place in (start, end))
    cv2.line(image, *ends, colour, width, cv2.LINE_AA, 4)


def _arm(image, side, wrist):
    """`side` is -1 for the signer's right, which is on the picture's left."""
    shoulder = MIDDLE + np.array([side * SHOULDERS / 2, 0])
    elbow = shoulder + np.array([side * 35, 85])
    _limb(image, shoulder, elbow, 30, SHIRT)
    _limb(image, elbow, wrist, 20, SKIN)
    turn = [-side, 1 if wrist[1] < elbow[1] + 30 else -1]  # a lowered hand hangs
    for knuckle, tip in wrist + np.array(FINGERS) * turn:
        _limb(image, knuckle, tip, 9, CREASE)
        _limb(image, knuckle, tip, 7, SKIN)
    for knuckle, _ in wrist + np.array(FINGERS) * turn:
        _limb(image, wrist, knuckle, 11, SKIN)


def signer(wrist):
    """A picture with the right wrist there, in shoulder widths from between the shoulders, or of the bare wall."""
    if wrist is None:
        return np.full_like(_torso(), WALL)
    image = _torso().copy()
    _arm(image, 1, MIDDLE + np.array([80, 185]))
    _arm(image, -1, MIDDLE + SHOULDERS * np.array(wrist))
    return image
