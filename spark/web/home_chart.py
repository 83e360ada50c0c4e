"""The geometry of the chart of emails saved a day, in percentages so that its text never scales."""

import math
from dataclasses import dataclass
from datetime import date

BAR_SHARE = 0.72
LOWEST_BAR = 1.5


@dataclass(frozen=True)
class Bar:
    day: date
    count: int
    x: str
    y: str
    width: str
    height: str


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    top: int
    middle: int
    total: int


def chart_of(counts: dict[date, int]) -> Chart:
    top, slot, bars = _round_up(max(counts.values())), 100 / len(counts), []
    for place, (day, count) in enumerate(counts.items()):
        height = max(100 * count / top, LOWEST_BAR) if count else 0
        box = (place + (1 - BAR_SHARE) / 2) * slot, 100 - height, slot * BAR_SHARE, height
        bars.append(Bar(day, count, *(f"{each:.2f}%" for each in box)))
    return Chart(bars, top, top // 2, sum(counts.values()))


def _round_up(highest: int) -> int:
    """To a round number whose half is whole, for the middle line."""
    unit = 10 ** int(math.log10(max(highest, 1)))
    return next(step * unit for step in (2, 4, 6, 8, 10) if step * unit >= highest)
