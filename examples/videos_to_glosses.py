"""From a folder of labelled videos to a running recogniser.

    python examples/videos_to_glosses.py VIDEOS SOURCE [--estimator file.py:Class] [--set KEY=VALUE]...

VIDEOS has a folder for each sign, or a labels.csv. SOURCE is a camera's number or another video. Each step resumes.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

CLIPS, RUN = Path("runs/recogniser-clips.npz"), Path("runs/recogniser")


def kdkit(*arguments: object) -> None:
    if code := subprocess.run([sys.executable, "-m", "kdkit", *map(str, arguments)]).returncode:
        sys.exit(code)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos")
    parser.add_argument("source")
    parser.add_argument("--estimator", help="in place of MediaPipe")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="changes the recipe")
    given = parser.parse_args()
    estimator = ["--estimator", given.estimator] if given.estimator else []

    with tempfile.TemporaryDirectory(dir=".", prefix=".") as folder:  # packing again costs only the videos that are new
        kdkit("data", "pack", given.videos, "--out", Path(folder, CLIPS.name), *estimator)
        CLIPS.parent.mkdir(exist_ok=True)
        Path(folder, CLIPS.name).replace(CLIPS)
    kdkit("run", "signs_streaming", f"data.path={CLIPS}", *given.set, "--out", RUN)
    kdkit("stream", RUN / "deploy/onnxruntime", given.source, *estimator)


if __name__ == "__main__":
    main()
