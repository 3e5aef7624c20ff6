"""The turned squares of a picture that the networks look at.

A place in a picture is the complex number x + yi, in pixels, so that turning and scaling are one multiplication.
"""

from typing import Any

import numpy as np

from ..pictures import opencv


def places(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


class Square:
    def __init__(self, centre: complex, up: complex) -> None:
        """`up` leads from the middle of its bottom side to the middle of its top."""
        self.centre, self.up, self.across, self.side = centre, up, 1j * up, abs(up)

    def cut(self, picture: np.ndarray, pixels: int, black_outside: bool = False) -> np.ndarray:
        cv2, step, corner = opencv(), self.across / pixels, self.place(0)
        matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
        border = cv2.BORDER_CONSTANT if black_outside else cv2.BORDER_REPLICATE
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, matrix, (pixels, pixels), flags=flags, borderMode=border)

    def place(self, fractions: Any) -> Any:
        """In the picture, of places that are given as fractions of the square."""
        return self.centre + self.across * (fractions - (0.5 + 0.5j))

    def points(self, fractions: np.ndarray) -> np.ndarray:
        """The same for rows of x, y and depth."""
        found = self.place(places(fractions))
        return np.column_stack([found.real, found.imag, fractions[:, 2] * self.side])

    def reach(self, found: Any) -> float:
        """How far the farthest of these places is from the centre, along either side, as a fraction of a side."""
        offsets = (found - self.centre) / self.across
        return float(np.max(np.abs([np.real(offsets), np.imag(offsets)])))
