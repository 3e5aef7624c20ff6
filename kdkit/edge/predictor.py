"""The one class that an application uses."""

import os
from typing import Any, Dict, List, Sequence, Tuple

import numpy as np

from .images import as_rgb, read_pixels
from .manifest import BundleError, import_part, read_manifest
from .older_bundles import current_message

__all__ = ["BundleError", "Predictor"]

Arrays = Dict[str, np.ndarray]


class Predictor:
    """Raw samples in, predictions out. One instance may be called from several threads."""

    def __init__(self, folder: Any, backend: Any = None) -> None:
        """`folder` is the bundle: this one, or any other. `backend` stands in for the bundle's own."""
        self.folder = os.path.abspath(folder)
        self.manifest = manifest = read_manifest(self.folder)
        self.classes = manifest["classes"]
        self.preparer = import_part(self.folder, manifest, "data").Preparer(manifest["data"]["settings"])
        self.decoder = import_part(self.folder, manifest, "task").Decoder(manifest["task"]["settings"])
        self._takes_images = getattr(self.preparer, "takes_images", False)
        self._inputs = manifest["inputs"]
        self._max_batch = self._inputs[0]["max_shape"][0]
        try:
            self.backend = backend or import_part(self.folder, manifest, "backend").Backend(self.folder, manifest)
        except (ImportError, RuntimeError) as error:
            raise BundleError(
                "{}\nIn the bundle, `python3 run.py doctor` says what this machine lacks".format(error)
            ) from error

    def predict(self, raw: Any) -> Any:
        """A list, if `raw` holds several samples, as an image with several boxes does."""
        parts = self.preparer.split(raw) if hasattr(self.preparer, "split") else None
        if parts is not None:
            return self.predict_many(parts)
        inputs, context = self.prepare(raw)
        return self.decoder.decode(self.infer(inputs)[0], context)

    def predict_many(self, raws: Sequence[Any]) -> List[Any]:
        """In batches, if the bundle was made for them."""
        predictions: List[Any] = []
        for start in range(0, len(raws), self._max_batch):
            inputs, contexts = zip(*map(self.prepare, raws[start : start + self._max_batch]))
            if len({tuple(array.shape for array in one.values()) for one in inputs}) == 1:
                outputs = list(self.infer({name: np.concatenate([one[name] for one in inputs]) for name in inputs[0]}))
            else:
                outputs = [self.infer(one)[0] for one in inputs]
            predictions.extend(map(self.decoder.decode, outputs, contexts))
        return predictions

    def stream(self, **options: Any) -> Any:
        """A recogniser for frames as they arrive, with `push(frame, seconds)` and `finish()`, which give events."""
        if not hasattr(self.preparer, "stream"):
            raise BundleError("this bundle's data does not come as a stream of frames")
        try:
            return self.preparer.stream(self, **options)
        except ValueError as error:
            raise BundleError(str(error)) from error

    def read(self, path: Any) -> List[Tuple[str, Any]]:
        """The (name, raw sample) pairs in a file."""
        path = os.fspath(path)
        try:
            if self._takes_images and not path.lower().endswith((".npy", ".json")):
                return [(path, self._as_rgb(read_pixels(path)))]
            return list(self.preparer.read(path))
        except Exception as error:  # each file format fails in its own way
            raise BundleError("{} cannot be read: {}".format(path, error)) from error

    def prepare(self, raw: Any) -> Tuple[Arrays, Any]:
        """The network's inputs as a batch of one, and the context that decoding needs."""
        try:
            inputs, context = self.preparer.prepare(self._as_rgb(raw) if self._takes_images else raw)
        except (ValueError, ImportError, OSError) as error:
            raise BundleError(current_message(error)) from error
        return {name: array[None] for name, array in self._named(inputs).items()}, context

    def infer(self, inputs: Any) -> np.ndarray:
        """The network's output for a batch of prepared inputs, of any number type or memory order."""
        inputs, arrays = self._named(inputs), {}
        for spec in self._inputs:
            if spec["name"] not in inputs:
                raise BundleError("the sample lacks `{}`; it has {}".format(spec["name"], ", ".join(inputs)))
            array = arrays[spec["name"]] = np.ascontiguousarray(inputs[spec["name"]], spec["dtype"])
            if array.dtype.kind != "f" and not np.array_equal(array, inputs[spec["name"]]):
                raise BundleError("{} has values that are not {}".format(spec["name"], spec["dtype"]))
            least, most = spec["min_shape"], spec["max_shape"]
            if array.ndim != len(least) or not all(a <= n <= b for a, n, b in zip(least, array.shape, most)):
                shapes = least if least == most else "{} to {}".format(least, most)
                raise BundleError("{} has shape {}; this bundle takes {}".format(spec["name"], array.shape, shapes))
        try:
            outputs = self.backend.infer(arrays)
        except RuntimeError as error:
            raise BundleError(str(error)) from error
        if not np.isfinite(outputs).all():
            advice = (
                "" if self.manifest["precision"] == "fp32" else "; if the input is sound, deploy with precision=fp32"
            )
            raise BundleError("the network's output is not finite" + advice)
        return outputs

    def _as_rgb(self, raw: Any) -> Any:
        """One image gives one answer, whether it comes as a file, an array or a PIL image."""
        if isinstance(raw, dict):
            key = getattr(self.preparer, "main_key", None)
            return {name: self._as_rgb(value) if name == key else value for name, value in raw.items()}
        images = self.manifest.get("images") or {}  # the first bundles have none, and ignore transparency
        return as_rgb(raw, images.get("pixel_range"), images.get("background"))

    def _named(self, inputs: Any) -> Arrays:
        return inputs if isinstance(inputs, dict) else {self._inputs[0]["name"]: inputs}
