"""Follows the signer among several people, whose order may change from frame to frame."""

from typing import List, Sequence

import numpy as np

# In units of a person's own size.
FURTHEST_STEP = 0.5
WORTH_OF_STANDING_STILL = 0.01


def follow_signer(frames: Sequence[np.ndarray], joints: Sequence[str]) -> np.ndarray:
    """[frames, joints, channels] from each frame's [people, joints, channels], whose last channel is confidence.

    People are linked into tracks by their nearness. The signer is the track whose wrists travel furthest, with a little
    credit for being large and present, which decides where nobody moves.
    """
    followed = np.zeros((len(frames), *frames[0].shape[1:]))
    people = [[person for person in frame if (person[:, -1] > 0).any()] for frame in frames]
    if max(map(len, people)) <= 1:
        tracks = [[(number, frame[0]) for number, frame in enumerate(people) if frame]]
    else:
        tracks = _tracks(people)
    wrists = [number for number, name in enumerate(joints) if name.endswith("wrist")]
    for number, person in max(tracks, key=lambda track: _activity([person for _, person in track], wrists)):
        followed[number] = person
    return followed


def _size(person: np.ndarray) -> float:
    return float(np.hypot(*np.ptp(person[person[:, -1] > 0, :2], axis=0)))


def _steps(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    both = (one[:, -1] > 0) & (other[:, -1] > 0)
    return np.hypot(*(one[both, :2] - other[both, :2]).T)


def _tracks(people: List[List[np.ndarray]]) -> List[list]:
    tracks: List[list] = []
    for number, frame in enumerate(people):
        recent, pairs = sorted(tracks, key=lambda track: -track[-1][0])[: 4 * len(frame) + 8], []
        for position, person in enumerate(frame):
            for index, track in enumerate(recent):
                steps = _steps(person, track[-1][1])
                if len(steps) and np.median(steps) <= FURTHEST_STEP * max(_size(person), _size(track[-1][1])):
                    pairs.append((np.median(steps), position, index))
        unplaced = set(range(len(frame)))
        for _, position, index in sorted(pairs):
            if position in unplaced and recent[index][-1][0] < number:
                recent[index].append((number, frame[position]))
                unplaced.remove(position)
        tracks += [[(number, frame[position])] for position in sorted(unplaced)]
    return tracks


def _activity(track: List[np.ndarray], wrists: List[int]) -> float:
    """Beyond the movement of the whole body, so that a passer-by does not win."""
    travel = 0.0
    for one, other in zip(track, track[1:]):
        hands, body = _steps(one[wrists], other[wrists]), _steps(one, other)
        travel += max(0.0, hands.max() - np.percentile(body, 10)) if len(hands) else 0.0
    return travel + WORTH_OF_STANDING_STILL * sum(map(_size, track))
