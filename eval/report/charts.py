"""Where the marks of a line chart go, in percent of its box, so that its text never scales."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

MOST_POINTS, MOST_DOTS, TICKS = 300, 30, 4


def line_chart(
    title: str, across: str, curve: Mapping[int, float], style: str = "g", names: Sequence[str] = ()
) -> dict[str, Any] | None:
    """A long curve is shown as the means of runs of points.

    `style` formats the values, and `names` stand for the steps from 0 on.
    """
    points = [(float(x), y) for x, y in sorted(curve.items()) if math.isfinite(y)]
    if not points:
        return None
    first, last = points[0], points[-1]
    size = math.ceil(len(points) / MOST_POINTS)
    runs = [points[start : start + size] for start in range(0, len(points), size)]
    points = [(fmean(x for x, _ in run), fmean(y for _, y in run)) for run in runs]
    levels = _ticks(min(0, *(y for _, y in points)), max(0, *(y for _, y in points)))

    def left(x: float) -> float:
        return round(100 * (x - first[0]) / (last[0] - first[0]), 2) if first != last else 50

    def top(y: float) -> float:
        return round(100 * (levels[-1] - y) / (levels[-1] - levels[0]), 2)

    def label(x: float) -> str:
        return names[int(x)] if names else f"{x:,.0f}"

    marks = [(left(x), top(y), f"{across} {label(x)}: {y:{style}}") for x, y in points]
    steps = [x for x in _ticks(first[0], last[0]) if first[0] <= x <= last[0] and x == int(x)]
    return {
        "title": title,
        "across": across,
        "range": " → ".join(format(y, style) for _, y in dict.fromkeys([first, last])),
        "line": " ".join(f"{x},{y}" for x, y, _ in marks),
        "lead_in": "",
        "dots": marks if len(marks) <= MOST_DOTS else [],
        "levels": [(top(y), format(y, style if "%" in style else ".3g")) for y in levels],
        "steps": [(left(x), label(x)) for x in steps],
    }


def moving_mean(curve: Mapping[int, float], window: int) -> dict[int, float]:
    """Each point becomes the mean of the last `window`, its own included."""
    steps = sorted(curve)
    return {
        step: fmean(curve[earlier] for earlier in steps[max(0, end - window) : end])
        for end, step in enumerate(steps, 1)
    }


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers, evenly spaced, that enclose the range."""
    rough = (high - low) / TICKS or 1 / TICKS
    power = 10.0 ** math.floor(math.log10(rough))
    gap = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    start = math.floor(low / gap)
    return [n * gap for n in range(start, max(math.ceil(high / gap), start + 1) + 1)]
