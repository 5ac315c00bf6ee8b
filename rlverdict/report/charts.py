"""The geometry of the figures. The templates draw them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from rlverdict.checks.outcome import ABSENT, FAULTY, PASSED, UNJUDGED, Figures, Grid, Plot, Spans
from rlverdict.trainers import names
from rlverdict.verdict import Finding, Verdict

WIDTH, HEIGHT = 440, 190
LEFT, RIGHT, TOP, BOTTOM = 56, 428, 20, 166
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
        return [(self(mark), f"{mark:,.0f}" if whole else f"{mark:.{digits}g}") for mark in marks]


@dataclass
class Chart:
    title: str
    axis: str
    x: Scale
    y: Scale
    whole_y: bool = False
    trial: str = ""
    baseline: str = ""
    band: str = ""
    bars: str = ""
    limits: tuple[float, ...] = ()
    finding: Finding | None = None


def metric_charts(verdict: Verdict, figures: Figures) -> list[Chart]:
    """Those with a finding first, in the findings' order."""
    marks: dict[str, list[Finding]] = {}
    for finding in sorted(verdict.findings, key=lambda f: f.severity == "warning"):
        if finding.metric and finding.step is not None:
            marks.setdefault(names.flat(finding.metric), []).append(finding)
    ranks = {key: rank for rank, key in enumerate(marks)}
    return [
        _chart(plot, next((f for f in marks.get(names.flat(plot.metric), []) if f.model == plot.model), None))
        for plot in sorted(figures.plots, key=lambda plot: ranks.get(names.flat(plot.metric), len(ranks)))
    ]


def gap_charts(verdict: Verdict, figures: Figures) -> list[Chart]:
    finding = next(
        (each for each in verdict.findings if each.rule == "samples.engine-gap" and each.step is not None), None
    )
    return [_chart(plot, finding) for plot in figures.gap_plots]


def _chart(plot: Plot, finding: Finding | None) -> Chart:
    points = [*plot.trial, *plot.baseline]
    edges = [(step, high) for step, _, high in plot.band] + [(step, low) for step, low, _ in reversed(plot.band)]
    x = Scale([step for step, _ in points] + ([finding.step or 0] if finding else []), LEFT, RIGHT)
    y = Scale([value for _, value in points + edges] + plot.limits, BOTTOM, TOP, 0.06)

    def line(own: list[tuple[int, float]]) -> str:
        return " ".join(f"{x(step):g},{y(value):g}" for step, value in own * (2 if len(own) == 1 else 1))

    title = plot.metric if plot.model is None else f"{plot.metric} ({plot.model})"
    limits = tuple(map(y, plot.limits))
    return Chart(title, "step", x, y, False, line(plot.trial), line(plot.baseline), line(edges), "", limits, finding)


def span_chart(spans: Spans) -> Chart:
    x = Scale([place for place, _, _ in spans.rows], LEFT, RIGHT, 0.03)
    y = Scale([version for _, *ends in spans.rows for version in ends], BOTTOM, TOP, 0.06)
    bars = "".join(f"M{x(place):g} {y(oldest):g}V{y(newest):g}" for place, oldest, newest in spans.rows)
    return Chart(f"Oldest to newest version, by {spans.axis}", spans.axis.split()[0], x, y, True, bars=bars)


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
