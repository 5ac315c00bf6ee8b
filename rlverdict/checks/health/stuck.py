"""The test for a state that a curve is stuck in: from when it holds to the end, and whether that can be luck."""

from __future__ import annotations

import numpy as np

from rlverdict.checks.health import scales
from rlverdict.checks.health.series import Series
from rlverdict.stats.arrays import Flags


def final_stretch(holds: Flags) -> int:
    """Where the last unbroken stretch of true values starts; the length, if the last is false."""
    return int(np.flatnonzero(np.append(True, ~holds))[-1])


def stuck(series: Series, holds: Flags, patience: int) -> int | None:
    """Where it begins to hold without exception, if that is for too long to be chance."""
    start = final_stretch(holds)
    points, usual = len(series) - start, float(holds[:start].mean()) if start else 0.0
    is_no_chance = points >= scales.FEWEST and usual**points <= scales.CHANCE
    return start if points >= patience or (series.span(start) >= patience and is_no_chance) else None


def prevails(series: Series, holds: Flags, steps: int = 0) -> int | None:
    """Where it begins to hold at most points, if it does so to the end and for so many steps."""
    start = int(np.argmin(np.cumsum(np.append(0, holds - scales.HALF))))
    is_long = len(series) - start >= scales.FEWEST and series.span(start) >= steps
    return start if is_long and holds[start:].mean() >= scales.MOST else None
