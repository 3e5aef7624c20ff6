"""Finds each joint in its heatmap, and puts it back into the image."""

from typing import Any, Dict, List, Optional

import numpy as np

STRIDE = 4
FIRST_CENTRE = (STRIDE - 1) / 2  # in the input's pixels; with it a mirrored input gives exactly the mirrored maps
DRAWN_FROM_CONFIDENCE = 0.1
_LEFT, _RIGHT, _MIDDLE = (0, 160, 255), (255, 120, 0), (255, 255, 255)


class Decoder:
    def __init__(self, settings: Dict[str, Any]) -> None:
        self.joints, self.edges = settings["joints"], settings.get("edges", [])
        self.mirrored_order = settings["mirrored_order"]
        self.dark = settings["decoding"] == "dark"
        lines = [np.arange(side // STRIDE, dtype=np.float32) for side in settings["size"]]
        self._blurs = [np.exp(-0.5 * ((line[:, None] - line) / settings["sigma"]) ** 2) for line in lines]
        for blur in self._blurs:
            blur[blur < 0.02] = 0  # at a deviation of 2, DARK's kernel of 11

    def decode(self, outputs: np.ndarray, context: Optional[np.ndarray] = None) -> Dict[str, Any]:
        """`keypoints` has [x, y, confidence] for each of `joints`. `context` leads from the input to the image."""
        count, rows, columns = outputs.shape
        each, best = np.arange(count), outputs.reshape(count, -1).argmax(1)
        y, x = best // columns, best % columns
        inner = (x > 0) & (x < columns - 1) & (y > 0) & (y < rows - 1)
        maps = np.matmul(np.matmul(self._blurs[0], outputs), self._blurs[1]) if self.dark else outputs
        steps = np.array([-1, 0, 1])
        near_y, near_x = (y[:, None] + steps).clip(0, rows - 1), (x[:, None] + steps).clip(0, columns - 1)
        around = maps[each[:, None, None], near_y[:, :, None], near_x[:, None]].astype(np.float64)
        shift = _newton_step(np.log(around.clip(1e-10))) if self.dark else 0.25 * np.sign(_slopes(around))
        points = (np.stack([x, y], 1) + shift * inner[:, None]) * STRIDE + FIRST_CENTRE
        if context is not None:
            points = points.dot(context[:, :2].T) + context[:, 2]
        keypoints = np.concatenate([points, outputs[each, y, x][:, None]], 1)
        if context is not None and np.linalg.det(context[:, :2]) < 0:
            keypoints = keypoints[self.mirrored_order]
        return {"keypoints": keypoints.tolist(), "joints": self.joints}

    def describe(self, prediction: Dict[str, Any]) -> str:
        return "; ".join("{} {:.0f},{:.0f}".format(j, *point) for j, point in zip(self.joints, prediction["keypoints"]))

    def draw(self, raw: Any, people: List[Dict[str, Any]]) -> Any:
        """A PIL image, with left limbs in blue and right ones in orange."""
        from PIL import Image, ImageDraw

        picture = Image.fromarray(raw["image"] if isinstance(raw, dict) else raw).copy()
        pen, thickness = ImageDraw.Draw(picture), max(2, max(picture.size) // 200)
        sides = [_LEFT if "left" in name else _RIGHT if "right" in name else _MIDDLE for name in self.joints]
        for points in (person["keypoints"] for person in people):
            for a, b in self.edges:
                if min(points[a][2], points[b][2]) >= DRAWN_FROM_CONFIDENCE:
                    pen.line(points[a][:2] + points[b][:2], sides[a] if sides[a] == sides[b] else _MIDDLE, thickness)
            for (x, y, confidence), colour in zip(points, sides):
                if confidence >= DRAWN_FROM_CONFIDENCE:
                    pen.ellipse([x - thickness, y - thickness, x + thickness, y + thickness], colour)
        return picture


def _slopes(around: np.ndarray) -> np.ndarray:
    """[joints, 2]: along x and y, from the 3 by 3 values around each peak."""
    return np.stack([around[:, 1, 2] - around[:, 1, 0], around[:, 2, 1] - around[:, 0, 1]], 1) / 2


def _newton_step(logs: np.ndarray) -> np.ndarray:
    """DARK: a Gaussian's logarithm is a quadratic, whose top is one step away."""
    (dx, dy), centre = _slopes(logs).T, logs[:, 1, 1]
    xx, yy = logs[:, 1, 2] - 2 * centre + logs[:, 1, 0], logs[:, 2, 1] - 2 * centre + logs[:, 0, 1]
    xy = (logs[:, 2, 2] - logs[:, 2, 0] - logs[:, 0, 2] + logs[:, 0, 0]) / 4
    determinant = xx * yy - xy * xy
    is_peak = (determinant > 1e-12) & (xx < 0)
    step = np.stack([xy * dy - yy * dx, xy * dx - xx * dy], 1) / np.where(is_peak, determinant, np.inf)[:, None]
    return step.clip(-2, 2)  # where the map is far from Gaussian, the step means nothing
