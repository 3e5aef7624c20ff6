"""MediaPipe Holistic's .task file, a zip of networks: the one that the user names, or Google's, fetched once."""

import io
import os
import sys
import tempfile
import threading
import zipfile
import zlib
from typing import Any, List

VARIABLE = "KDKIT_MEDIAPIPE_MODEL"
ADDRESS = (
    "https://storage.googleapis.com/mediapipe-models/"
    "holistic_landmarker/holistic_landmarker/float16/1/holistic_landmarker.task"
)
NETWORKS = ("pose_detector", "pose_landmarks_detector", "hand_roi_refinement", "hand_landmarks_detector")
PATIENCE_SECONDS = 30

_downloading = threading.Lock()


class ModelError(ImportError):
    """Like a missing library and unlike a bad video, it stops the packing of every video."""


def model_file() -> str:
    """The path of a whole holistic model."""
    path = os.path.expanduser(os.environ.get(VARIABLE, ""))
    if path:
        advice = "{} must name a holistic_landmarker.task, such as {}".format(VARIABLE, ADDRESS)
    else:
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.join(os.path.expanduser("~"), ".cache")
        path, advice = os.path.join(cache, "kdkit", "holistic_landmarker.task"), "Delete it to download it again"
        with _downloading:
            if not os.path.exists(path):
                _download(path)
    try:
        networks_in(path)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ModelError("MediaPipe's model {} cannot be used: {}. {}".format(path, cause, advice)) from None
    return path


def networks_in(file: Any) -> List[bytes]:
    """In the order of NETWORKS."""
    try:
        with zipfile.ZipFile(file) as task:
            lacking = [name for name in NETWORKS if name + ".tflite" not in task.namelist()]
            if lacking:
                raise ValueError("it is not the holistic model, since it lacks {}".format(", ".join(lacking)))
            return [task.read(name + ".tflite") for name in NETWORKS]
    except (zipfile.BadZipFile, EOFError, RuntimeError, zlib.error):
        raise ValueError("it is damaged, or no .task file") from None


def _download(path: str) -> None:
    """The file appears whole or not at all, so processes that download it at the same time do each other no harm."""
    import http.client  # these are slow to import, and a bundle seldom needs them
    import urllib.error
    import urllib.request

    print("Downloading MediaPipe's model, once, from {} to {}".format(ADDRESS, path), file=sys.stderr)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as scratch:
            with urllib.request.urlopen(ADDRESS, timeout=PATIENCE_SECONDS) as response:
                content = response.read()
            networks_in(io.BytesIO(content))  # a hotel's login page must not be kept as the model
            with open(os.path.join(scratch, "model"), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(file.name, path)
    except (OSError, ValueError, http.client.HTTPException) as error:
        if os.path.exists(path):  # another process has fetched it meanwhile
            return
        if isinstance(error, urllib.error.HTTPError):
            error.close()
        cause = "it broke off" if isinstance(error, http.client.IncompleteRead) else error
        raise ModelError(
            "MediaPipe's model could not be downloaded: {}. Get {} in another way, and set {} to its path".format(
                cause, ADDRESS, VARIABLE
            )
        ) from None
