"""Rollouts of an event log that should have training metrics, and do not."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rlverdict.evidence.curves import Curve, Integers
from rlverdict.evidence.events import MetricEvent
from rlverdict.evidence.history import History
from rlverdict.evidence.logged_metrics import final_metrics, is_training_metric
from rlverdict.evidence.run import Run
from rlverdict.words import runs


@dataclass(frozen=True)
class Hole:
    run: Run
    log: History
    first: int
    last: int

    def steps(self, curve: Curve) -> tuple[int, int]:
        """The first and last step that this run's `curve` would have had here."""
        rollouts, steps = curve.rollouts(), curve.steps
        size = max(Counter(rollouts.tolist()).values()) * (self.last - self.first + 1)
        before, after = steps[rollouts < self.first], steps[rollouts > self.last]
        if len(before):
            return int(before[-1]) + 1, int(after[0]) - 1 if len(after) else int(before[-1]) + size
        return (int(after[0]) - size, int(after[0]) - 1) if len(after) else (0, -1)


def holes(run: Run) -> list[Hole]:
    found = []
    tears = [tear for tear in run.problems("events") if tear.held_metrics and tear.rollout is not None]
    for log in run.logs:
        counts = {n: sum(map(is_training_metric, final_metrics(rollout))) for n, rollout in log.rollouts.items()}
        if not (most := max(counts.values(), default=0)):
            continue
        bare = {n for n, rollout in log.rollouts.items() if not counts[n] and rollout.normal_cells}
        # A log of metrics alone has no step ends, so only the torn event shows that there was more.
        paths = {event.path for event in log.of(MetricEvent) if is_training_metric(event)} if tears else ()
        bare |= {tear.rollout or 0 for tear in tears if tear.path in paths and counts.get(tear.rollout or 0, 0) < most}
        found += [Hole(run, log, first, last) for first, last in runs(bare)]
    return found


def explained(steps: Integers, curve: Curve, run: Run, known: list[Hole]) -> NDArray[np.bool_]:
    """Which of the steps that `curve` lacks follow from a reported gap."""
    found = np.full(len(steps), bool(run.unreadable(*run.metric_kinds)))
    for hole in known:
        if hole.run is run and curve.model in (None, hole.log.model):
            first, last = hole.steps(curve)
            found |= (steps >= first) & (steps <= last)
    return found
