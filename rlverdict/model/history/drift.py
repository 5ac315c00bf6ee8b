"""A level that creeps over many trials, each of which passed against the one before."""

from __future__ import annotations

import math
import statistics
from itertools import combinations

import msgspec

from rlverdict.model.history.summary import Summary

_FEWEST, _MOST = 6, 50  # trials
_SURE = 2.8  # Mann-Kendall's z, which six trials reach if each goes the same way
_LEAST_CHANGE = 0.02


class Drift(msgspec.Struct, frozen=True):
    metric: str
    first: str
    last: str
    trials: int
    before: float
    after: float

    def __str__(self) -> str:
        way = "risen" if self.after > self.before else "fallen"
        return (
            f"The final level of {self.metric} has {way} steadily over {self.trials} passing trials,"
            f" from {self.before:.4g} in {self.first} to {self.after:.4g} in {self.last}."
        )


def drifts(passing: list[Summary]) -> list[Drift]:
    found = []
    for latest in passing[-1].curves if passing else ():
        # Runs of another length end at another level anyway.
        levels = [
            (trial.name, curve.level)
            for trial in passing[-_MOST:]
            for curve in trial.curves
            if (curve.metric, curve.last_step) == (latest.metric, latest.last_step) and curve.level is not None
        ]
        if _trends([level for _, level in levels]):
            (first, before), (last, after) = levels[0], levels[-1]
            found.append(Drift(latest.metric, first, last, len(levels), before, after))
    return found


def _trends(levels: list[float]) -> bool:
    if (count := len(levels)) < _FEWEST:
        return False
    agreement = sum((later > earlier) - (later < earlier) for earlier, later in combinations(levels, 2))
    is_sure = abs(agreement) >= _SURE * math.sqrt(count * (count - 1) * (2 * count + 5) / 18)
    early, late = statistics.median(levels[:2]), statistics.median(levels[-2:])
    return is_sure and abs(late - early) > _LEAST_CHANGE * max(abs(early), abs(late))
