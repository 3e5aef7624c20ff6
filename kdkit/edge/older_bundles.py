"""A bundle runs the code that it was made with, whose advice may no longer be possible to follow."""

_OLD_MEDIAPIPE = "finding keypoints in pictures needs MediaPipe 0.10.14 to 0.10.21"


def current_message(error: Exception) -> str:
    if not str(error).startswith(_OLD_MEDIAPIPE):
        return str(error)
    return (
        "this bundle is from an earlier kdkit, and reads pictures with MediaPipe 0.10, which has no build for "
        "Python 3.14. Make it again from its run, with no training: kdkit deploy RUN --to deploy/BUNDLE. Without the "
        "run, add --estimator kdkit_skeleton.edge.video.holistic:Holistic"
    )
