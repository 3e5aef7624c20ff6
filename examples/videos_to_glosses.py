"""From a folder of labelled videos to a running recogniser.

    python examples/videos_to_glosses.py VIDEOS SOURCE [--estimator file.py:Class] [--set KEY=VALUE]...

VIDEOS has a folder for each sign, or a labels.csv. SOURCE is a camera's number or another video. Each step resumes.
"""

import argparse
import subprocess
import sys
from pathlib import Path

CLIPS, RUN = Path("clips.npz"), Path("runs/recogniser")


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

    if not CLIPS.exists():
        kdkit("data", "pack", given.videos, "--out", CLIPS, *estimator)
    kdkit("run", "signs_streaming", f"data.path={CLIPS}", *given.set, "--out", RUN)
    kdkit("stream", RUN / "deploy/onnxruntime", given.source, *estimator)


if __name__ == "__main__":
    main()
