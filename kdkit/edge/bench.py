"""Times preparation, inference and post-processing apart, one sample at a time."""

import itertools
import math
from collections import Counter
from time import perf_counter
from typing import Any, Callable, Dict, Iterator

from . import jetson
from .predictor import Predictor
from .samples import read_samples

STAGES = ("prepare", "inference", "postprocess", "total")
WARM_UP_CALLS = 20
SOAK_WINDOWS = 10
THROTTLED_BELOW = 0.9  # of the first window's rate


class Timings:
    """A histogram with bins half a percent wide, so that an hour's soak takes no more memory than a second's."""

    _BINS_PER_E = 200

    def __init__(self) -> None:
        self._counts: Dict[int, int] = Counter()

    def add(self, seconds: float) -> None:
        self._counts[round(math.log(max(seconds, 1e-9)) * self._BINS_PER_E)] += 1

    def milliseconds(self, quantile: float) -> float:
        bins = sorted(self._counts)
        wanted = quantile * sum(self._counts.values())
        reached = itertools.accumulate(self._counts[index] for index in bins)
        index = next(index for index, count in zip(bins, reached) if count >= wanted)
        return round(1000 * math.exp(index / self._BINS_PER_E), 4)


def bench(predictor: Predictor, seconds: float = 3.0, soak: bool = False) -> Dict[str, Any]:
    """A soak is cut into windows, so that a board which slows as it heats up shows it."""
    samples, prepare, _ = read_samples(predictor)
    raws = itertools.cycle(samples)
    for raw in itertools.islice(raws, WARM_UP_CALLS):
        predictor.infer(prepare(raw)[0])
    timings = {stage: Timings() for stage in STAGES}
    windows, count = [], SOAK_WINDOWS if soak else 1
    monitor, started = jetson.Tegrastats(), perf_counter()
    try:
        for _ in range(count):
            earlier = len(monitor.readings)
            fps = _time_calls(predictor, prepare, raws, seconds / count, timings)
            window = jetson.summarise(monitor.readings[earlier:])
            windows.append(dict(window, fps=fps, until_seconds=round(perf_counter() - started, 1)))
    finally:
        monitor.stop()
    rates = [window["fps"] or 0.0 for window in windows]
    report: Dict[str, Any] = {
        stage: {"median_ms": times.milliseconds(0.5), "p99_ms": times.milliseconds(0.99)}
        for stage, times in timings.items()
    }
    report.update(jetson.summarise(monitor.readings), fps=sum(rates) / count, power_mode=jetson.power_mode())
    report["fps_per_watt"] = report["fps"] / report["watts"] if report["watts"] else None
    report["backend"] = predictor.backend.describe()
    if soak:
        report.update(windows=windows, throttled=max(rates[-2:]) < THROTTLED_BELOW * rates[0])
    return report


def _time_calls(
    predictor: Predictor,
    prepare: Callable[[Any], Any],
    raws: Iterator[Any],
    seconds: float,
    timings: Dict[str, Timings],
) -> float:
    deadline, busy, calls = perf_counter() + seconds, 0.0, 0
    while not calls or perf_counter() < deadline:
        raw = next(raws)
        start = perf_counter()
        inputs, context = prepare(raw)
        prepared = perf_counter()
        outputs = predictor.infer(inputs)
        inferred = perf_counter()
        predictor.decoder.decode(outputs[0], context)
        end = perf_counter()
        for stage, taken in zip(STAGES, (prepared - start, inferred - prepared, end - inferred, end - start)):
            timings[stage].add(taken)
        busy, calls = busy + end - start, calls + 1
    return calls / busy
