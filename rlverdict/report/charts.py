"""The geometry of the figures. The templates draw them."""

from __future__ import annotations

import hashlib
import math
import statistics
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from rlverdict.model import layout
from rlverdict.model.verdict import Verdict
from rlverdict.rules.figures import ABSENT, FAULTY, PASSED, UNJUDGED, Figures, Grid, Plot, Point, Spans
from rlverdict.trainers import names

WIDTH, HEIGHT = 440, 190
LEFT, RIGHT, TOP, BOTTOM = 56, 428, 20, 166
_CHARACTER = 7.8  # its width in a label of an axis
_READINGS, _READINGS_IN_ALL = 100, 4000
_GRID_COLUMNS = 120
_WORST_FIRST = FAULTY + UNJUDGED + ABSENT + PASSED


class Scale:
    def __init__(self, values: Iterable[float], start: float, end: float, margin: float = 0.0) -> None:
        quarters = [value / 4 for value in values] or [0.0]  # so that no difference overflows
        low, high = min(quarters), max(quarters)
        room = (high - low) * margin if high - low > max(abs(high) * 1e-12, 1e-300) else abs(high) * 0.1 + 0.125
        self._low, self._high, self._start, self._end = low - room, high + room, start, end

    def __call__(self, value: float) -> float:
        share = (value / 4 - self._low) / (self._high - self._low)
        return round(self._start + min(1.0, max(0.0, share)) * (self._end - self._start), 1)

    def ticks(self, whole: bool = False) -> list[tuple[float, str]]:
        rough = max(self._high - self._low, 1.0 if whole else 0.0)  # a quarter of the range
        unit = 10.0 ** math.floor(math.log10(rough))
        step = unit * next(factor for factor in (1, 2, 5, 10) if factor * unit >= rough * 0.8)
        marks = [i * step for i in range(math.ceil(self._low / step * 4), math.floor(self._high / step * 4) + 1)]
        digits = next((d for d in range(3, 12) if len({f"{mark:.{d}g}" for mark in marks}) == len(marks)), 12)
        return [(self(mark), f"{mark:,.0f}" if whole or 100 <= step < 1e5 else f"{mark:.{digits}g}") for mark in marks]


class Mark(NamedTuple):
    """The first bad step."""

    rule: str
    severity: str
    step: int
    label: str


class Reading(NamedTuple):
    """What shows while the pointer is over a strip of the plot."""

    start: float
    width: float
    label: str


@dataclass
class Chart:
    title: str
    axis: str
    left: float
    x: Scale
    y: Scale
    whole_y: bool = False
    anchor: str = ""
    trial: str = ""
    mean: str = ""
    baseline: str = ""
    band: str = ""
    bars: str = ""
    limits: tuple[float, ...] = ()
    holes: tuple[tuple[float, float], ...] = ()  # where each starts, and its width
    restarts: tuple[float, ...] = ()
    saves: tuple[float, ...] = ()
    last_good: float | None = None
    readings: tuple[Reading, ...] = ()
    mark: Mark | None = None


def anchor(metric: str, model: str | None) -> str:
    return "plot-" + hashlib.sha256(ascii((names.flat(metric), model)).encode()).hexdigest()[:10]


def metric_charts(verdict: Verdict, figures: Figures) -> list[Chart]:
    """Those with a finding first, in the findings' order."""
    findings = sorted(verdict.findings, key=lambda finding: finding.severity == "warning")
    placed = [finding for finding in findings if finding.metric and finding.step is not None]
    own = {anchor(each.metric or "", each.model): (rank, each) for rank, each in reversed(list(enumerate(placed)))}
    severities = {finding.rule: finding.severity for finding in reversed(findings)}
    ranked: list[tuple[int, Plot, tuple[str, str, int] | None]] = []
    for plot in figures.plots:
        if found := own.get(anchor(plot.metric, plot.model)):
            ranked.append((found[0], plot, (found[1].rule, found[1].severity, found[1].step or 0)))
        elif plot.breach and plot.breach[0] in severities:
            ranked.append((len(placed), plot, (plot.breach[0], severities[plot.breach[0]], plot.breach[1])))
        else:
            ranked.append((len(placed) + 1, plot, None))
    few = max(12, _READINGS_IN_ALL // max(1, len(ranked)))
    ranked.sort(key=lambda each: each[0])
    charts = [
        _chart(plot, mark, _READINGS if place < 12 else min(few, _READINGS))
        for place, (_, plot, mark) in enumerate(ranked)
    ]
    good = layout.save_of(verdict.last_good_checkpoint or "")[1]
    for chart in charts:
        places = {step: x for step in figures.saves if chart.left <= (x := chart.x(step)) <= RIGHT}
        chart.saves, chart.last_good = tuple(dict.fromkeys(places.values())), places.get(good or -1)
    return charts


def gap_charts(verdict: Verdict, figures: Figures) -> list[Chart]:
    found = [each for each in verdict.findings if each.rule == "samples.engine-gap" and each.step is not None]
    mark = (found[0].rule, found[0].severity, found[0].step or 0) if found else None
    return [_chart(plot, mark, _READINGS) for plot in figures.gap_plots]


def _chart(plot: Plot, mark: tuple[str, str, int] | None, readings: int) -> Chart:
    points = [*plot.trial, *plot.baseline]
    edges = [(step, high) for step, _, high in plot.band] + [(step, low) for step, low, _ in reversed(plot.band)]
    y = Scale([value for _, value in points + edges] + plot.limits, BOTTOM, TOP, 0.06)
    left = _room_for(y.ticks())
    steps = [*(step for step, _ in points), *(step for hole in plot.holes for step in hole)]
    x = Scale([*steps, *mark[2:]] if mark else steps, left, RIGHT)
    return Chart(
        plot.metric if plot.model is None else f"{plot.metric} ({plot.model})",
        "step",
        left,
        x,
        y,
        anchor=anchor(plot.metric, plot.model),
        trial=_line(plot.trial, plot.holes, x, y),
        mean=_line(plot.mean, plot.holes, x, y),
        baseline=_line(plot.baseline, [], x, y),
        band=" ".join(f"{x(step):g},{y(value):g}" for step, value in edges),
        limits=tuple(map(y, plot.limits)),
        holes=tuple((round(x(first) - 1.5, 1), round(x(last) - x(first) + 3, 1)) for first, last in plot.holes),
        restarts=tuple(x(step) for step in plot.restarts if steps and min(steps) <= step <= max(steps)),
        readings=_readings(plot, x, left, readings),
        mark=Mark(*mark, _label(plot, mark[2])) if mark else None,
    )


def _room_for(ticks: list[tuple[float, str]]) -> float:
    return max(LEFT, 10 + _CHARACTER * max((len(label) for _, label in ticks), default=0))


def _line(points: list[Point], holes: list[tuple[int, int]], x: Scale, y: Scale) -> str:
    """It breaks off where the values are not finite. A point on its own shows as a dot."""
    starts = [first for first, _ in holes]
    pieces = groupby(points, key=lambda point: bisect_right(starts, point[0]))
    return "".join("M" + " ".join(f"{x(step):g},{y(value):g}" for step, value in piece) + "h0" for _, piece in pieces)


def _label(plot: Plot, step: int) -> str:
    trial, baseline = dict(plot.trial).get(step), dict(plot.baseline).get(step)
    if trial is None:
        return (
            f"step {step}: not finite" if any(first <= step <= last for first, last in plot.holes) else f"step {step}"
        )
    return f"step {step}: {trial:.4g}" if baseline is None else f"step {step}: {trial:.5g}, baseline {baseline:.5g}"


def _readings(plot: Plot, x: Scale, left: float, most: int) -> tuple[Reading, ...]:
    """Where a strip has several points, it shows the one that stands out most."""
    middle = statistics.median(value / 2 for _, value in plot.trial) if plot.trial else 0.0
    weights = {step: abs(value / 2 - middle) for step, value in plot.trial}
    weights |= {step: math.inf for hole in plot.holes for step in hole}
    strips = groupby(sorted(weights), key=lambda step: int((x(step) - left) / (RIGHT - left) * most))
    steps = [max(strip, key=weights.__getitem__) for _, strip in strips]
    bounds = [left, *(round((x(a) + x(b)) / 2, 1) for a, b in pairwise(steps)), RIGHT]
    return tuple(
        Reading(start, round(end - start, 1), _label(plot, step))
        for step, (start, end) in zip(steps, pairwise(bounds), strict=False)
    )


def span_chart(spans: Spans) -> Chart:
    y = Scale([version for _, *ends in spans.rows for version in ends], BOTTOM, TOP, 0.06)
    x = Scale([place for place, _, _ in spans.rows], left := _room_for(y.ticks(True)), RIGHT, 0.03)
    bars = "".join(f"M{x(place):g} {y(oldest):g}V{y(newest):g}" for place, oldest, newest in spans.rows)
    return Chart(f"Oldest to newest version, by {spans.axis}", spans.axis.split()[0], left, x, y, True, bars=bars)


class Stretch(NamedTuple):
    state: str
    columns: int
    first: int
    last: int


class GridView(NamedTuple):
    model: str | None
    columns: list[int]  # the first rollout of each
    rows: dict[int, list[Stretch]]


def grid_view(grid: Grid) -> GridView:
    """A long run has several rollouts in a column, which shows the worst of them."""
    size = math.ceil(len(grid.rollouts) / _GRID_COLUMNS)
    starts = range(0, len(grid.rollouts), size)
    rows: dict[int, list[Stretch]] = {}
    for cell, states in grid.cells.items():
        worst = [(min(states[start : start + size], key=_WORST_FIRST.index), start) for start in starts]
        merge = len(grid.cells) * len(starts) > 4000  # keeps the page small
        groups = [list(group) for _, group in groupby(worst, key=lambda each: each[0] if merge else each)]
        rows[cell] = [
            Stretch(own[0][0], len(own), grid.rollouts[own[0][1]], grid.rollouts[: own[-1][1] + size][-1])
            for own in groups
        ]
    return GridView(grid.model, [grid.rollouts[start] for start in starts], rows)


def sparkline(points: Sequence[float | None]) -> tuple[str, list[float]]:
    """In a box of 72 by 22: its path, and where the values are not finite."""
    x, y = Scale(range(len(points)), 2, 70), Scale((value for value in points if value is not None), 20, 2)
    pieces = groupby(enumerate(points), key=lambda point: point[1] is None)
    lines = (
        "M" + " ".join(f"{x(at):.0f},{y(value or 0):.0f}" for at, value in piece) + "h0"
        for is_hole, piece in pieces
        if not is_hole
    )
    return "".join(lines), [x(at) for at, value in enumerate(points) if value is None]
