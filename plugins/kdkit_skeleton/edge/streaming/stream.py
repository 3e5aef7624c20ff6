"""Push a frame, receive events."""

import copy
import math
from typing import Any, Dict, List, Optional

import numpy as np

from .history import History
from .phrase import Event, Phrase, Rules
from .rest import Hands
from .spotters import LONGEST_LOOK_BACK, Spikes, Windows

# All in seconds.
LOOK_EVERY = 0.08
LOWERED_FOR = 0.15
STILL_FOR = 0.35
LONGEST_HOLD = 1.0  # within a sign
LONGEST_GAP = 1.0  # between frames; after more, the hands may have been anywhere
MOST_GAPS_IN_A_ROW = 10

FRAMES_CHECKED = 12  # with a hand in them; one frame is too little to judge the joints' order by

DESCRIPTION = ("joints", "channels", "aspect", "estimator")


class Stream:
    """One signer's frames. It is not shared between threads."""

    def __init__(
        self, predictor: Any, threshold: Optional[float] = None, fps: Optional[float] = None, **description: Any
    ) -> None:
        """`description` is any of a clip's `joints`, `channels` and `aspect`, for frames that do not say."""
        self._preparer = preparer = predictor.preparer
        calibrated = predictor.manifest["task"]["settings"].get("threshold")
        if calibrated is None:
            raise ValueError("streaming needs a bundle for classification or CTC")
        if not 0 <= (calibrated if threshold is None else threshold) <= 1:
            raise ValueError("`threshold` is a confidence from 0 to 1, not {}".format(threshold))
        if fps is not None and not 0 < fps < math.inf:
            raise ValueError("`fps` is a positive number, not {}".format(fps))
        for key in description.keys() - DESCRIPTION:
            raise ValueError("a stream takes threshold, fps, {}, not `{}`".format(", ".join(DESCRIPTION), key))
        self._fps, self._description = fps, description
        self._history = History(LONGEST_LOOK_BACK)
        self._spotter = (Spikes if preparer.rate else Windows)(predictor, self._history)
        threshold = calibrated if threshold is None else threshold
        self._rules = Rules(
            predictor.classes, threshold, preparer.sign_seconds, self._spotter.shortest_run, self._spotter.tells_repeats
        )
        self._hands = Hands(predictor.manifest["data"]["settings"])
        self.latest = self._nobody = preparer.selector.nobody()
        """The last frame's points and confidences, on the layout's joints."""
        self._phrase: Optional[Phrase] = None
        self._previous: Optional[str] = None
        self._hold_judged = self._holding = False
        self._gaps_in_a_row = 0
        self._unnamed: List[Any] = []
        self.seconds: Optional[float] = None
        """The time of the last frame."""
        self._looked = self._raised = self._moved = -math.inf

    def push(self, frame: Any, seconds: Optional[float] = None) -> List[Event]:
        """`frame` is [joints, channels], None for nobody, or a dict with that as `keypoints` and perhaps a `time`."""
        frame = frame if isinstance(frame, dict) else {"keypoints": frame}
        now = self._time_of(frame.get("time") if seconds is None else seconds)
        self.latest = self._select(frame)
        after_a_gap = self.seconds is not None and now - self.seconds > LONGEST_GAP
        self._gaps_in_a_row = self._gaps_in_a_row + 1 if after_a_gap and self.latest[1].any() else 0
        if self._gaps_in_a_row > MOST_GAPS_IN_A_ROW:
            raise ValueError("frames keep coming more than 1 s apart; times are in seconds, not milliseconds")
        events = self.finish() if after_a_gap else []
        self._history.add(now, *self.latest)
        self.seconds = now
        if now - self._looked >= LOOK_EVERY - 1e-6:
            self._looked = now
            events += self._stamped(self._look(now))
        return events

    def finish(self) -> List[Event]:
        """What is still open when the frames end. More may be pushed afterwards."""
        events = self._close(self._raised) if self._phrase else []
        self._previous, self._holding = None, False
        return self._stamped(events)

    def _time_of(self, given: Any) -> float:
        if given is None:
            if self._fps is None:
                raise ValueError("a frame needs its `time` in seconds, or the stream its `fps` (--fps)")
            return 0.0 if self.seconds is None else self.seconds + 1 / self._fps
        if isinstance(given, bool) or not isinstance(given, (int, float, np.number)) or not math.isfinite(given):
            raise ValueError("a frame's time is a number of seconds, not {!r}".format(given))
        if self.seconds is not None and given <= self.seconds:
            raise ValueError("times must rise, and {} follows {}".format(given, self.seconds))
        return float(given)

    def _select(self, frame: Dict[str, Any]) -> Any:
        if "keypoints" not in frame:
            raise ValueError("a frame given as a dict needs `keypoints`")
        self._description.update((key, frame[key]) for key in DESCRIPTION if frame.get(key) is not None)
        if frame["keypoints"] is None:
            return self._nobody
        selector, raw = self._preparer.selector, dict(self._description, keypoints=[frame["keypoints"]])
        if frame.get("confidences") is not None:
            raw["confidences"] = [frame["confidences"]]
        unnamed = raw.get("joints") is None and isinstance(frame["keypoints"], (list, tuple, np.ndarray))
        if unnamed:
            raw["joints"] = selector.usual_joints(len(frame["keypoints"]))
        points, confidence = selector.select(raw, may_be_empty=True)
        if unnamed and raw["joints"] and confidence[0, self._preparer.hands].any():
            self._check_order(frame["keypoints"], raw["joints"])
        return points[0], confidence[0]

    def _check_order(self, keypoints: Any, taken: Any) -> None:
        """Unnamed joints are taken in the training files' order, which the first frames must not belie."""
        if len(self._unnamed) < FRAMES_CHECKED:
            self._unnamed.append(np.array(keypoints, float))
            alike = np.array([frame for frame in self._unnamed if frame.shape == self._unnamed[-1].shape])
            if len(alike) == FRAMES_CHECKED and self._preparer.selector.joints_of(alike) not in (None, taken):
                raise ValueError("the frames' joints are not in the training data's order; name them with `joints`")

    def _look(self, now: float) -> List[Event]:
        recent, began = self._history.between(now - STILL_FOR + 1e-6, now), None
        if recent.confidence.any():
            clip = self._preparer.centred(recent.points, recent.confidence, trim=False)[0]
            raised = recent.seconds[self._hands.raised(clip)]
            if len(raised):
                self._raised = float(raised[-1])
                if not self._hands.are_still(clip):
                    began = float(max(raised[0], now - 2 * LOOK_EVERY))
                    self._moved, self._hold_judged = now, False
                elif len(raised) == len(clip):
                    self._holding = True
        if now - self._raised >= LOWERED_FOR:
            return self.finish()
        if self._phrase is None:
            if began is not None:
                self._phrase = Phrase(began, self._rules, self._previous, self._holding)
            self._previous = None if now - self._moved > LONGEST_HOLD else self._previous
            return []
        phrase = self._phrase
        events = phrase.advance(self._spotter.moments(phrase.begun, phrase.last, now, False))
        return events + (self._on_hold(now) if self._moved < now else [])

    def _on_hold(self, now: float) -> List[Event]:
        """A hold ends the phrase if that completes a sign. Otherwise it may be part of one, for a while."""
        if now - self._moved > LONGEST_HOLD:
            return self._close(self._moved - STILL_FOR)
        if self._hold_judged:
            return []
        self._hold_judged, unfinished, previous = True, copy.copy(self._phrase), self._previous
        events = self._close(now - STILL_FOR)
        if any(event["index"] is not None for event in events):
            return events
        self._phrase, self._previous = unfinished, previous
        return []

    def _close(self, ended: float) -> List[Event]:
        phrase, self._phrase = self._phrase, None
        assert phrase is not None and self.seconds is not None
        events = phrase.advance(self._spotter.moments(phrase.begun, phrase.last, self.seconds, True))
        events += phrase.close(ended)
        self._previous = phrase.previous
        return events

    def _stamped(self, events: List[Event]) -> List[Event]:
        return [dict(event, reported=self.seconds) for event in events]
