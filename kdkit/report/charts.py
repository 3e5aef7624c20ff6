"""Lays a chart out as coordinates for the page's SVG, whose colours then follow the reader's light or dark theme."""

import math
from typing import Any

from kdkit.report.parts import Chart

WIDTH, HEIGHT = 460, 250
LEFT, RIGHT, TOP, BOTTOM = 54, 14, 10, 40
MOST_DOTS = 12


def layout(chart: Chart) -> dict[str, Any]:
    series = {
        name: [
            (x, math.log10(y) if chart.log else y) for x, y in points if math.isfinite(y) and (y > 0 or not chart.log)
        ]
        for name, points in chart.series.items()
    }
    xs, ys = zip(*([point for points in series.values() for point in points] or [(0, 0)]), strict=True)
    across, up = _ticks(min(xs), max(xs)), _ticks(min(ys), max(ys), least_step=1 if chart.log else 0)

    def place(value: float, ticks: list[float], start: float, end: float) -> float:
        return round(start + (value - ticks[0]) / (ticks[-1] - ticks[0]) * (end - start), 1)

    def at(x: float, y: float) -> tuple[float, float]:
        return place(x, across, LEFT, WIDTH - RIGHT), place(y, up, HEIGHT - BOTTOM, TOP)

    return {
        "size": (WIDTH, HEIGHT),
        "box": (LEFT, TOP, WIDTH - RIGHT, HEIGHT - BOTTOM),
        "x_ticks": [(at(x, 0)[0], f"{x:.6g}") for x in across],
        "y_ticks": [(at(0, y)[1], f"{10**y if chart.log else y:.6g}") for y in up],
        "series": [
            {"name": name, "points": [at(*point) for point in points], "dotted": len(points) <= MOST_DOTS}
            for name, points in series.items()
        ],
    }


def _ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    """Round numbers that enclose the range."""
    span = high - low if high - low > 1e-9 * max(abs(low), abs(high)) else abs(high) / 5 or 1
    power = 10.0 ** math.floor(math.log10(span / 5))
    step = max(least_step, next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 6))
    first = math.floor(low / step + 1e-9)
    return [step * number for number in range(first, max(first + 1, math.ceil(high / step - 1e-9)) + 1)]
