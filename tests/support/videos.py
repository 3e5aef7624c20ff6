"""Drawn videos for blobs.py's estimator, written with PyAV so that they owe nothing to the reader under test."""

import struct
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest

from support.bundles import tool_folder

BLOBS = f"{Path(__file__).with_name('blobs.py')}:Blobs"
SHOULDER_PIXELS = 32
STROKES = {"sideways": (1, 0), "upright": (0, 1), "slanted": (0.7, 0.7)}


def mediapipe_tool(name="holistic_landmarker.task"):
    """The model for tests, or MediaPipe's `library`."""
    if not (path := tool_folder("mediapipe-model") / name).exists():
        pytest.skip("needs MediaPipe's model and library: run .ci/mediapipe-model")
    return path


def hand_at(sign, seconds, size=1.0):
    """In shoulder widths from between the shoulders. It rises from rest, strokes twice, and rests again after 1.6 s."""
    raised = np.clip(min(seconds - 0.1, 1.6 - seconds) / 0.2, 0, 1)
    stroke = np.array([-0.4, 0.3]) + 0.45 * size * np.array(STROKES[sign]) * np.sin(2 * np.pi * seconds / 0.6)
    return np.array([-0.8, 1.6]) * (1 - raised) + stroke * raised


def picture(hand, shape):
    rows, columns = np.mgrid[: shape[0], : shape[1]] + 0.5
    spots = [[0.5, 0], [-0.5, 0], hand] if hand is not None else [[99, 99]] * 3
    centres = np.array([shape[1] / 2, 24]) + SHOULDER_PIXELS * np.array(spots)
    return np.dstack([255 * (np.hypot(columns - x, rows - y) < 4) for x, y in centres]).astype(np.uint8)


def write_video(path, hand, times=None, shape=(96, 128), stored=None, turned=False, pixel=1, draw=None):
    """`hand(seconds)` is where it is. `stored` changes each picture, and `turned` says to show it turned clockwise.

    `draw(hand)` makes the pictures in place of the blobs.
    """
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    times = np.arange(45) / 25 if times is None else times
    draw = draw or partial(picture, shape=shape)
    pictures = [np.ascontiguousarray((stored or np.asarray)(draw(hand(seconds)))) for seconds in times]
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 25, {"crf": "5", "preset": "ultrafast"})
        stream.cctx.height, stream.cctx.width = pictures[0].shape[:2]
        stream.cctx.pix_fmt, stream.cctx.time_base = "yuv444p", Fraction(1, 1000)
        stream.cctx.sample_aspect_ratio = Fraction(pixel)
        for seconds, image in zip(times, pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = round(1000 * seconds), Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    if turned:  # as a phone held upright notes it: in the track header's matrix
        content = bytearray(Path(path).read_bytes())
        matrix = content.index(b"tkhd") + 44
        content[matrix : matrix + 36] = struct.pack(">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
        Path(path).write_bytes(content)
    return str(path)


def sign_video(path, sign, size=1.0, **options):
    return write_video(path, lambda seconds: hand_at(sign, seconds, size), **options)


def labelled_videos(folder, each=8, **options):
    for sign in STROKES:
        for take in range(each):
            sign_video(Path(folder, sign, f"signer{take}.mp4"), sign, 0.75 + take / 16, **options)
    return folder
