"""With the `video` extra: do WLASL's videos give their packed keypoints and the same labels, and how quickly?

python benchmarks/video.py BUNDLE CLIPS.npz VIDEOS
"""

import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from common import save

import kdkit
from kdkit_skeleton.edge.formats import Clip
from kdkit_skeleton.edge.video import estimated
from kdkit_skeleton.edge.video.pictures import video_pictures

UPPER_BODY, HANDS, WRISTS = slice(25), slice(33, 75), [33, 54]


def agreement(videos: list[Path], packed: dict[str, Clip]) -> dict[str, Any]:
    """The pack has every second frame, and tracking depends on which frames it is shown."""
    ours, theirs = [], []
    for video in videos:
        found = estimated(list(video_pictures(str(video)))[::2])
        for (frame, picture), points in zip(found, packed[video.stem]["keypoints"], strict=True):
            ours.append(frame["keypoints"][:, :2] * picture.shape[1::-1])
            theirs.append(points[:, :2] * picture.shape[1::-1])
    pixels = np.linalg.norm(np.array(ours) - theirs, axis=2)
    found_here, in_pack = (np.isfinite(np.array(points)[:, WRISTS, 0]) for points in (ours, theirs))
    return {
        "frames": len(pixels),
        "body_pixels": round(float(np.nanmedian(pixels[:, UPPER_BODY])), 2),
        "hand_pixels": round(float(np.nanmedian(pixels[:, HANDS])), 2),
        "hands": {
            "found": int(found_here.sum()),
            "packed": int(in_pack.sum()),
            "both": int((found_here & in_pack).sum()),
        },
    }


def main(bundle: str, clips: str, folder: str) -> None:
    predictor, rows, frames, seconds = kdkit.Predictor(bundle), {}, 0, 0.0
    packed = {name.rpartition(":")[2]: clip for name, clip in predictor.read(clips)}
    videos = sorted(Path(folder).glob("*.mp4"))
    for video in videos:
        answers = {"keypoints": predictor.predict(packed[video.stem]), "video": predictor.predict({"video": video})}
        rows[video.stem] = {route: [said["label"], round(said["confidence"], 2)] for route, said in answers.items()}
        totals = predictor.preparer.follow(predictor, str(video), lambda _: None)  # with loading the networks each time
        frames, seconds = frames + totals["frames"], seconds + totals["seconds"]
    labels = {"threshold": predictor.manifest["task"]["settings"]["threshold"], "labels": rows}
    speed = {"litert": version("ai-edge-litert"), "frames": frames, "fps": round(frames / seconds, 1)}
    save("video", {**labels, "points": agreement(videos, packed), **speed})


if __name__ == "__main__":
    main(*sys.argv[1:])
