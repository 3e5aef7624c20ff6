"""Two ways to say what is being signed at each moment: a clip classifier on windows, and a CTC network."""

import math
from typing import Any, List, NamedTuple, Optional

import numpy as np

from ..resample import places_of, sampled
from .history import History, Stretch

LEAD = 0.3  # how many seconds before the hands rise are looked at; clips are cut with some rest at their ends
WINDOW_STEP = 0.12
WINDOW_LENGTHS = (0.8, 1.4)  # in usual signs
SMOOTHING = 0.5  # the share of each step's scores that is carried over from the last
CTC_CONTEXT, CTC_LOOKAHEAD, CTC_STEP = 3.0, 1.2, 0.6
LONGEST_LOOK_BACK = 7.0  # of either way


class Moment(NamedTuple):
    seconds: float
    index: Optional[int]  # type: ignore[assignment]
    confidence: float
    scores: Any = None


class Spotter:
    shortest_run = 0.0
    """The seconds for which a class must stay ahead."""
    tells_repeats = False
    """Whether it can tell a sign that is made twice from one that wavers."""

    def __init__(self, predictor: Any, history: History) -> None:
        self._predictor, self._preparer, self._history = predictor, predictor.preparer, history

    def moments(self, begun: float, last: Optional[Moment], now: float, ended: bool) -> List[Moment]:
        """Those after `last` of the signing since `begun`: all if it has `ended`, and else those that are settled."""
        raise NotImplementedError

    def _scores(self, clip: np.ndarray) -> np.ndarray:
        logits = self._predictor.infer(clip.transpose(2, 0, 1)[None, ..., None])[0]
        odds = np.exp(logits - logits.max(0))
        return odds / odds.sum(0)

    def _normalised(self, stretch: Stretch) -> Any:
        """The clip and its frames' times; None if nobody is in it."""
        if not stretch.confidence.any():
            return None
        clip, _, _, kept = self._preparer.centred(stretch.points, stretch.confidence)
        return clip, stretch.seconds[kept]


class Windows(Spotter):
    """Classifies windows of several lengths around each moment, and smooths their mean."""

    shortest_run = 2.5 * WINDOW_STEP

    def __init__(self, predictor: Any, history: History) -> None:
        super().__init__(predictor, history)
        self._halves = [share * self._preparer.sign_seconds / 2 for share in WINDOW_LENGTHS]

    def moments(self, begun: float, last: Optional[Moment], now: float, ended: bool) -> List[Moment]:
        found = []
        centre = begun if last is None else last.seconds
        while centre + WINDOW_STEP + (0 if ended else max(self._halves)) <= now:
            centre += WINDOW_STEP
            windows = [self._history.between(max(centre - half, begun - LEAD), centre + half) for half in self._halves]
            each = [
                self._scores(sampled(clip, places_of(times[0] + self._preparer.times * np.ptp(times), times)))
                for clip, times in filter(None, map(self._normalised, windows))
            ]
            if each:
                scores = sum(each) / len(each)
                scores = scores if last is None else scores + SMOOTHING * (last.scores - scores)
                last = Moment(centre, int(np.argmax(scores)), float(np.max(scores)), scores)
                found.append(last)
        return found


class Spikes(Spotter):
    """Runs a CTC network over the last seconds, and keeps the outputs that have enough frames on both sides."""

    tells_repeats = True

    def __init__(self, predictor: Any, history: History) -> None:
        super().__init__(predictor, history)
        manifest = predictor.manifest
        self._gap = manifest["inputs"][0]["shape"][2] / manifest["output"]["shape"][2] / self._preparer.rate

    def moments(self, begun: float, last: Optional[Moment], now: float, ended: bool) -> List[Moment]:
        origin, gap = begun - LEAD, self._gap
        done = 0 if last is None else round((last.seconds - origin) / gap) + 1
        until = int((now - origin - (0 if ended else CTC_LOOKAHEAD)) / gap) + 1
        if (until - done) * gap < (gap if ended else CTC_STEP):
            return []
        # Every pass starts on the same grid of outputs, so that none is skipped or given twice.
        first = max(0, done - math.ceil(CTC_CONTEXT / gap))
        wanted = np.arange(origin + first * gap, now + 1e-9, 1 / self._preparer.rate)
        found = self._normalised(self._history.between(wanted[0], now))
        if found is None:
            return []
        scores = self._scores(self._preparer.padded(sampled(found[0], places_of(wanted, found[1]))))
        best = scores.argmax(0).tolist()
        return [
            Moment(origin + (first + step) * gap, best[step] or None, float(scores[best[step], step]))
            for step in range(done - first, min(until - first, len(best)))
        ]
