"""A finding that may be one symptom among several of a run that goes wrong."""

from __future__ import annotations

from typing import Literal

from rlverdict.checks.health import scales
from rlverdict.checks.health.series import Series
from rlverdict.checks.health.shift import Shift
from rlverdict.model.finding import Finding, Symptom
from rlverdict.rules.at_steps import at_steps

Level = Literal["error", "warning", "hint"]  # sound runs show a hint too, so it is told only beside others


def symptom(
    series: Series, start: int, level: Level, phrase: str, message: str, end: int | None = None, is_harm: bool = False
) -> Finding:
    """From the place `start` on, or up to `end`. `phrase` is a few words for the list of symptoms."""
    steps = series.steps[start:end]
    first, last = int(steps[0]), int(steps[-1])
    part = Symptom(
        fault=f"collapse of {series.curve.model}",
        phrase=phrase,
        # What follows soon after a symptom has passed may still be its effect.
        reach=None if end is None else last + max(last - first, round(scales.HORIZON * series.span())),
        is_hint=level == "hint",
        is_harm=is_harm and end is None,
    )
    return at_steps(series.curve, steps, message, only_warns=level != "error").but(part=part)


def short(value: float) -> str:
    """A level, to the digits that a person would quote."""
    return f"{value:.3g}" if not 100 <= abs(value) < 1e6 else f"{value:,.0f}"


def extent(series: Series, start: int) -> str:
    steps = f"{series.span(start):,} steps"
    return f"for all {steps}" if not start else f"from step {series.steps[start]} to the end, {steps}"


def since_it_began(finding: Finding, series: Series, shift: Shift) -> Finding:
    """So that a save from part of the way down is not taken for a good one."""
    return finding.but(began=int(series.steps[shift.began])) if shift.began < shift.start else finding
