"""The geometry of the report's line charts. The template draws them as SVG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

Point = tuple[float, float]

WIDTH = 440
HEIGHT = 280
LEFT = 52
RIGHT = 424
TOP = 12
BOTTOM = 236


@dataclass(frozen=True)
class Chart:
    lines: Mapping[str, Sequence[Point]]
    x_title: str
    y_title: str
    x_ticks: Sequence[float]
    y_ticks: Sequence[float]
    is_share: bool = False

    def x(self, value: float) -> float:
        return round(float(np.interp(value, [self.x_ticks[0], self.x_ticks[-1]], [LEFT, RIGHT])), 1)

    def y(self, value: float) -> float:
        return round(float(np.interp(value, [self.y_ticks[0], self.y_ticks[-1]], [BOTTOM, TOP])), 1)

    def label(self, tick: float) -> str:
        return f"{tick:.0%}" if self.is_share else f"{tick:g}"


def ticks(values: Sequence[float]) -> list[float]:
    """A few round numbers that span the values and zero."""
    low = min([0, *values])
    high = max([0.1, *values])
    unit = 10 ** np.floor(np.log10((high - low) / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 6)
    return (np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step).round(6).tolist()


def line_chart(lines: Mapping[str, Sequence[Point]], x_title: str, y_title: str) -> Chart:
    points = [point for line in lines.values() for point in line]
    return Chart(lines, x_title, y_title, ticks([x for x, _ in points]), ticks([y for _, y in points]))
