"""One spell of signing, from the hands rising to their rest: turns what is spotted at each moment into events."""

from typing import Any, Dict, List, NamedTuple, Optional

from .spotters import Moment

UNKNOWN = "unknown"
SHORTEST_SIGN = 0.2  # seconds
# In usual signs: less movement than this is no unknown gesture, and so long a spell with no sign in it is one.
SHORTEST_GESTURE = 0.4
LONGEST_TRANSITION = 2.0

Event = Dict[str, Any]


class Rules(NamedTuple):
    classes: List[str]
    threshold: float
    usual: float  # the seconds that a sign usually takes
    shortest_run: float
    tells_repeats: bool


class Phrase:
    def __init__(self, begun: float, rules: Rules, previous: Optional[str], from_a_hold: bool) -> None:
        """`previous` is a label that has just been given, and is not given again."""
        self.begun = begun
        self.last: Optional[Moment] = None
        self.previous = previous
        self._rules, self._from_a_hold = rules, from_a_hold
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
        is_brief = ended - self.begun < SHORTEST_GESTURE * self._rules.usual
        if ended - self.begun < SHORTEST_SIGN or (is_brief and self._from_a_hold):  # a twitch, or the hands falling
            return []
        events = self._end_run(ended)
        return events if is_brief or self._explained > self.begun else self._event(None, self.begun, ended)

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
        label = UNKNOWN if index is None else self._rules.classes[index]
        may_repeat = self._rules.tells_repeats and index is not None and self._explained > self.begun
        repeated, self.previous, self._explained = label == self.previous and not may_repeat, label, end
        confidence = None if index is None else self._peak
        event = {"label": label, "index": index, "confidence": confidence, "start": start, "end": end}
        return [] if repeated else [event]
