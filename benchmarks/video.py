"""With MediaPipe installed: do WLASL's videos get the labels of their packed keypoints, and how quickly?

python benchmarks/video.py BUNDLE CLIPS.npz VIDEOS
"""

import sys
from pathlib import Path

from common import save

import kdkit


def main(bundle: str, clips: str, videos: str) -> None:
    predictor, rows, frames, seconds = kdkit.Predictor(bundle), {}, 0, 0.0
    packed = {name.rpartition(":")[2]: clip for name, clip in predictor.read(clips)}
    for video in sorted(Path(videos).glob("*.mp4")):
        answers = {"keypoints": predictor.predict(packed[video.stem]), "video": predictor.predict({"video": video})}
        rows[video.stem] = {route: [said["label"], round(said["confidence"], 2)] for route, said in answers.items()}
        totals = predictor.preparer.follow(predictor, str(video), lambda _: None)  # with starting MediaPipe each time
        frames, seconds = frames + totals["frames"], seconds + totals["seconds"]
    threshold = predictor.manifest["task"]["settings"]["threshold"]
    save("video", {"threshold": threshold, "labels": rows, "frames": frames, "fps": round(frames / seconds, 1)})


if __name__ == "__main__":
    main(*sys.argv[1:])
