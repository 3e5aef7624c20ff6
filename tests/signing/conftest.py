import pytest

import kdkit
from support.signing import SIGNS


@pytest.fixture(scope="session")
def sign_run(tmp_path_factory):
    """A classifier of the puppet's first four signs, with ONNX Runtime and TensorRT bundles."""
    recipe = {
        "data": {
            "use": "synthetic_signs",
            "classes": SIGNS,
            "signers": 15,
            "repeats": 3,
            "frames": 16,
            "augment": {"crop": 0.65},
        },
        "task": {"use": "classification", "label_smoothing": 0.1},
        "student": {"use": "signconv", "size": "s"},
        "train": {"epochs": 50, "batch_size": 18, "lr": 0.01, "device": "cpu", "keep": "last", "validate_every": 100},
        "deploy": [{"use": use, "check_samples": 0} for use in ("onnxruntime", "tensorrt")],
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("signs"))
        kdkit.run(recipe, out="run")
    return folder / "run"


@pytest.fixture
def bundle(sign_run):
    return sign_run / "deploy/onnxruntime"
