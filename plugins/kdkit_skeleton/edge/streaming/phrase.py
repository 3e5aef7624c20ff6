"""One spell of signing, from the hands rising to their rest: turns what is spotted at each moment into events."""

from typing import Any, Dict, List, Optional

from .spotters import Moment

UNKNOWN = "unknown"
# In usual signs: a phrase shorter than this is a fidget, and so long a spell with no sign in it is an unknown one.
SHORTEST_GESTURE = 0.4
LONGEST_TRANSITION = 2.0

Event = Dict[str, Any]


class Phrase:
    def __init__(self, begun: float, rules: "Rules", previous: Optional[str] = None) -> None:
        """`previous` is the last label since the hands were raised, which is not given again."""
        self.begun = begun
        self.last: Optional[Moment] = None
        self.previous = previous
        self._rules = rules
        self._explained = begun
        self._run_start = self._peak = 0.0

    def advance(self, moments: List[Moment]) -> List[Event]:
        events: List[Event] = []
        for moment in moments:
            if self.last is None or moment.index != self.last.index:
                events += self._end_run()
                self._run_start, self._peak = moment.seconds, 0.0
            self.last, self._peak = moment, max(self._peak, moment.confidence)
            if not self._run_is_a_sign() and moment.seconds - self._explained > LONGEST_TRANSITION * self._rules.usual:
                events += self._event(None, self._explained, moment.seconds)
        return events

    def close(self, ended: float) -> List[Event]:
        too_short = ended - self.begun < SHORTEST_GESTURE * self._rules.usual
        if too_short:
            return []
        events = self._end_run(ended)
        return events if self._explained > self.begun else self._event(None, self.begun, ended)

    def _run_is_a_sign(self) -> bool:
        last, rules = self.last, self._rules
        if last is None or last.index is None:
            return False
        return self._peak >= rules.threshold and last.seconds - self._run_start >= rules.shortest_run

    def _end_run(self, latest: float = float("inf")) -> List[Event]:
        if self.last is None or not self._run_is_a_sign():
            return []
        # A class is ahead only around the middle of its sign.
        middle = (self._run_start + self.last.seconds) / 2
        half = max(self._rules.usual / 2, middle - self._run_start)
        start = max(self._explained, middle - half)
        return self._event(self.last.index, start, max(start + 1e-3, min(middle + half, latest)))

    def _event(self, index: Optional[int], start: float, end: float) -> List[Event]:
        label, self._explained = UNKNOWN if index is None else self._rules.classes[index], end
        repeated, self.previous = label == self.previous, label
        confidence = None if index is None else self._peak
        event = {"label": label, "index": index, "confidence": confidence, "start": start, "end": end}
        return [] if repeated else [event]


class Rules:
    def __init__(self, classes: List[str], threshold: float, usual: float, shortest_run: float) -> None:
        self.classes, self.threshold, self.shortest_run = classes, threshold, shortest_run
        self.usual = usual
        """The seconds that a sign usually takes."""
