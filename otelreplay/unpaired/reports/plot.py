"""Lays out the plot of a cause over time: one panel for each side, on one scale."""

import math
from dataclasses import dataclass

from otelreplay.model.unpaired import SIDES, Evidence, Period, SideName, Unit
from otelreplay.reports.figures import counted
from otelreplay.unpaired.reports.wording import figure, moment

_HEIGHT, _TOP = 100, 10  # in pixels; x is a percentage, so that the plot fits any width
_MARGIN = 2
_SHORT_NS = 3600 * 10**9  # A shorter side has seconds in its times.


@dataclass
class Point:
    x: float
    y: float
    label: str
    period: Period


@dataclass
class Panel:
    side: SideName
    start: str
    end: str
    points: list[Point]


@dataclass
class Plot:
    ticks: list[tuple[float, str]]  # each grid line's y, and its value
    panels: list[Panel]


def plot_of(evidence: Evidence) -> Plot:
    unit = evidence.measures[0].unit
    top = _round_up(max((period.value for period in evidence.timeline), default=0))
    ticks = [(_y(share), figure(top * share, unit)) for share in (0, 0.5, 1)]
    by_side = ([period for period in evidence.timeline if period.side == side] for side in SIDES)
    return Plot(ticks, [_panel(periods, top, unit) for periods in by_side if periods])


def _panel(periods: list[Period], top: float, unit: Unit) -> Panel:
    start, end = periods[0].start_ns, periods[-1].end_ns
    with_seconds, points = end - start < _SHORT_NS, []
    for period in periods:
        share = ((period.start_ns + period.end_ns) // 2 - start) / (end - start) if end > start else 0.5
        since = moment(period.start_ns, with_seconds)
        label = f"{figure(period.value, unit)} in {counted(period.trials, 'trial')} from {since} UTC"
        x = round(_MARGIN + share * (100 - 2 * _MARGIN), 2)
        points.append(Point(x, _y(period.value / top), label, period))
    return Panel(periods[0].side, moment(start, with_seconds), moment(end, with_seconds), points)


def _y(share: float) -> float:
    return round(_TOP + _HEIGHT * (1 - share), 1)


def _round_up(value: float) -> float:
    if value <= 0:
        return 1.0
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value * (1 - 1e-9))
