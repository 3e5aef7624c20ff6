"""The networks in a .task file, run by LiteRT."""

from typing import Any, List, Optional, Tuple

import numpy as np

from ..model_file import NETWORKS, ModelError, networks_in
from .squares import Square

# The side of each network's input, and the sizes of the outputs that are read. None is for one that is not.
SHAPES: List[Tuple[int, List[Optional[int]]]] = [
    (224, [2254 * 12, 2254]),
    (256, [39 * 5, 1, None, 64 * 64 * 39]),
    (256, [2 * 2]),
    (224, [21 * 3, 1]),
]


def litert() -> Any:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError as error:
        raise ImportError(
            "finding keypoints in pictures needs LiteRT ({}): pip install ai-edge-litert, or kdkit's `video` "
            "extra".format(error)
        ) from None
    return Interpreter


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)  # this form cannot overflow


class Network:
    def __init__(self, content: bytes, pixels: int, sizes: List[Optional[int]]) -> None:
        self._interpreter = litert()(model_content=content, num_threads=1)  # packing gives each core its own video
        self._interpreter.allocate_tensors()
        given, outputs = self._interpreter.get_input_details()[0], self._interpreter.get_output_details()
        read = [(output, size) for output, size in zip(outputs, sizes) if size]
        if (
            (given["shape"].tolist(), given["dtype"]) != ([1, pixels, pixels, 3], np.float32)
            or len(outputs) < len(sizes)
            or any(output["shape"].prod() != size for output, size in read)
        ):
            raise ValueError("its input or outputs are not the ones that kdkit knows")
        self.pixels, self._input, self._outputs = pixels, given["index"], [output["index"] for output, _ in read]

    def __call__(self, picture: np.ndarray, square: Square, signed: bool = False) -> List[np.ndarray]:
        """`signed` is for the detector, which takes -1 to 1 and black borders. The others take 0 to 1."""
        seen = square.cut(picture, self.pixels, black_outside=signed).astype(np.float32)[None]
        self._interpreter.set_tensor(self._input, seen / 127.5 - 1 if signed else seen / 255)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0] for index in self._outputs]


class Networks:
    def __init__(self, path: str) -> None:
        loaded = []
        for name, content, shapes in zip(NETWORKS, networks_in(path), SHAPES):
            try:
                loaded.append(Network(content, *shapes))
            except (RuntimeError, ValueError) as error:
                raise ModelError("{} in MediaPipe's model {} cannot be run: {}".format(name, path, error)) from None
        self.detector, self.body, self.hand_frame, self.hand = loaded
