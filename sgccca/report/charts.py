"""The geometry of the stress test's figures. `charts.html` draws it as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, ClassVar

from sgccca.metrics.names import LABELS


@dataclass(frozen=True)
class Chart:
    """Lines over x from `low` to `high`, and y from 0 to 1."""

    width: ClassVar = 360
    height: ClassVar = 210
    left: ClassVar = 38
    right: ClassVar = 348
    top: ClassVar = 10
    bottom: ClassVar = 174

    low: float
    high: float
    x_title: str
    x_ticks: Mapping[float, str]
    y_ticks: Mapping[float, str]
    lines: list[tuple[str, str, str]] = field(default_factory=list)  # label, CSS class, points

    def x(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.left + share * (self.right - self.left), 1)

    def y(self, value: float) -> float:
        return round(self.bottom - value * (self.bottom - self.top), 1)

    def draw(self, label: str, style: str, xs: Sequence[float], ys: Sequence[float | None]) -> None:
        points = (f"{self.x(x)},{self.y(y)}" for x, y in zip(xs, ys, strict=True) if y is not None)
        self.lines.append((label, style, " ".join(points)))


def histogram_chart(histogram: Mapping[str, Sequence[float]]) -> Chart:
    """Fig. 4 of "Ranking vs. Assignment", on a square-root scale: most pairs end up in one bin."""
    edges = histogram["edges"]
    low, high = edges[0], edges[-1]
    x_ticks = {x: f"{x:.3g}" for x in (low + (high - low) * step / 4 for step in range(5))}
    y_ticks = {math.sqrt(share): f"{share:.0%}" for share in (0, 0.05, 0.25, 0.5, 1)}
    chart = Chart(low, high, "score", x_ticks, y_ticks)
    xs = [low, *(x for ends in pairwise(edges) for x in ends), high]
    for kind in ("false", "true"):
        heights = [math.sqrt(share) for share in histogram[kind] for _ in range(2)]
        chart.draw(f"{kind} pairs", f"area {kind}", xs, [0, *heights, 0])
    return chart


def sweep_chart(sweep: Mapping[str, Any], fitted: float | None) -> Chart:
    """Its Fig. 5, with a dotted line at each raw value and a dashed one at the fitted τ."""
    xs = [math.log10(tau) for tau in sweep["tau"]]
    x_ticks = {float(power): f"{10.0**power:g}" for power in range(-4, 0)}
    y_ticks = {step / 4: f"{step / 4:g}" for step in range(5)}
    chart = Chart(xs[0], xs[-1], "temperature τ", x_ticks, y_ticks)
    for key, values in sweep["transformed"].items():
        chart.draw("", f"raw {key}", [chart.low, chart.high], [sweep["raw"][key]] * 2)
        chart.draw(LABELS[key], key, xs, values)
    if fitted is not None and chart.low <= math.log10(fitted) <= chart.high:
        chart.draw("", "fitted", [math.log10(fitted)] * 2, [0, 1])
    return chart
