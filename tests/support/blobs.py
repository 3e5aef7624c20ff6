"""A user's pose estimator, for drawn videos: red and green are the shoulders, and blue is the right hand."""

import os

import numpy as np

FINGERS = [f"{finger}_{joint}" for finger in ("index", "middle", "ring", "pinky") for joint in ("mcp", "tip")]
ARMS = [f"{side}_{joint}" for joint in ("shoulder", "elbow", "wrist") for side in ("left", "right")]
HANDS = [f"{side}_hand_{joint}" for side in ("left", "right") for joint in ("wrist", "thumb_tip", *FINGERS)]


class Blobs:
    name = "blobs 1.0"
    joints = ["nose", *ARMS, *HANDS]
    channels = ["x", "y"]

    def __init__(self):
        if log := os.environ.get("BLOBS_LOG"):
            with open(log, "a", encoding="utf-8") as file:
                file.write(f"{os.getpid()}\n")

    def __call__(self, picture):
        spots = [np.argwhere(picture[:, :, channel] > 128) for channel in range(3)]
        if not all(map(len, spots)):
            return None
        left, right, hand = ((spot.mean(0)[::-1] + 0.5) / picture.shape[1::-1] for spot in spots)
        points = np.full((27, 2), np.nan)
        points[[0, 1, 2, 4, 6]] = (left + right) / 2, left, right, (right + hand) / 2, hand
        points[17:] = hand + np.arange(10)[:, None] * (left - right) / 50
        return points


class OtherBlobs(Blobs):
    name = "spots"


class Dying(Blobs):
    def __call__(self, picture):
        os._exit(9)
