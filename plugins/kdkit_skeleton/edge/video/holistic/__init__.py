"""MediaPipe Holistic's body and hands, from its own models but without its library, which reports usage to Google.

The constants in this package are those of MediaPipe's graphs. They keep the points where MediaPipe puts them.
"""

from typing import List, Optional

import numpy as np

from ...formats.joints import HANDS, POSE
from ..model_file import model_file
from ..pictures import shrunk
from .body import Body
from .hand import Hand
from .networks import Networks, litert

PALMS = [
    [POSE.index("{}_{}".format(side, joint)) for joint in ("wrist", "pinky", "index")] for side in ("left", "right")
]
WRIST_SEEN_FROM = 0.1


class Holistic:
    name = "mediapipe holistic"
    joints = tuple(POSE + HANDS)
    channels = ("x", "y", "z", "confidence")

    @staticmethod
    def model_files() -> List[str]:
        litert()  # nothing is downloaded for a machine that cannot run it
        return [model_file()]

    def __init__(self) -> None:
        networks = Networks(*self.model_files())
        self._body, self._hands = Body(networks), [Hand(networks), Hand(networks)]

    def __call__(self, picture: np.ndarray) -> Optional[np.ndarray]:
        picture = shrunk(picture)
        body = self._body.follow(picture)
        if body is None:
            for hand in self._hands:
                hand.lose()
            return None
        parts = [body]
        for hand, palm in zip(self._hands, PALMS):
            parts.append(hand.follow(picture, body[palm]) if body[palm[0], 3] > WRIST_SEEN_FROM else hand.lose())
        height, width = picture.shape[:2]
        return (np.concatenate(parts) / [width, height, width, 1]).astype(np.float32)
