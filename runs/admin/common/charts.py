"""Bar charts, for `parts/chart.html`. Every length is a percentage, so that a chart fits any width."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

_LEAST_HEIGHT = 3.0  # One failure must be seen beside a million successes.
_FILLED = 0.8  # of each bar's share of the width


class Bar(NamedTuple):
    title: str
    parts: Mapping[str, float]  # from the bottom up, by the class that paints each
    url: str = ""


class Box(NamedTuple):
    paint: str
    y: str
    height: str


class Column(NamedTuple):
    bar: Bar
    x: str
    width: str
    boxes: list[Box]


@dataclass
class Chart:
    summary: str  # for those who cannot see it
    bars: Sequence[Bar]
    marks: Mapping[int, str]  # what is written under some of the bars, by position
    write: Callable[[float], str] = "{:,.0f}".format
    tops: Sequence[float] = ()  # what the scale may end at, where round numbers will not do

    @property
    def top(self) -> float:
        highest = max((sum(bar.parts.values()) for bar in self.bars), default=0)
        return next((top for top in self.tops if top >= highest), 0) or _round_up(highest)

    @property
    def scale(self) -> list[str]:
        return [self.write(self.top), self.write(self.top / 2), "0"]

    @property
    def axis(self) -> list[tuple[str, str, str]]:
        """Each mark's place, the end of its text that stands there, and its text."""
        places = {(index + 0.5) / len(self.bars): text for index, text in self.marks.items()}
        return [
            (_percent(100 * at), "start" if at < 0.05 else "end" if at > 0.95 else "middle", text)
            for at, text in places.items()
        ]

    @property
    def columns(self) -> list[Column]:
        top, share = self.top, 100 / len(self.bars)
        return [
            Column(
                bar,
                _percent((index + (1 - _FILLED) / 2) * share),
                _percent(_FILLED * share),
                list(_stack(bar.parts, top)),
            )
            for index, bar in enumerate(self.bars)
        ]


def _stack(parts: Mapping[str, float], top: float) -> Iterator[Box]:
    heights = {paint: max(100 * amount / top, _LEAST_HEIGHT) for paint, amount in parts.items() if amount}
    if (excess := sum(heights.values()) - 100) > 0:
        heights[max(heights, key=heights.__getitem__)] -= excess
    y = 100.0
    for paint, height in heights.items():
        y -= height
        yield Box(paint, _percent(max(y, 0)), _percent(height))


def _round_up(highest: float) -> int:
    """A round number whose half is whole."""
    tops = (step * 10**power // 10 for power in count() for step in (20, 40, 60, 80, 100, 120, 160))
    return int(next(top for top in tops if top >= highest))


def _percent(number: float) -> str:
    return f"{number:.2f}%"  # as text, or a host project's locale could give it a comma
