"""Rollouts of an event log that should have training metrics, and do not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rlverdict.evidence.curves import Curve, Integers
from rlverdict.evidence.events import MetricEvent
from rlverdict.evidence.history import History, generated_rollout
from rlverdict.evidence.logged_metrics import final_metrics, is_training_metric
from rlverdict.evidence.run import Run
from rlverdict.evidence.scan import Problem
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
        counts = Counter(rollouts.tolist())
        most = max(counts.values())
        # A file that was cut may have lost part of a neighbouring rollout too.
        size = sum(most - counts.get(n, most) for n in (self.first - 1, self.last + 1))
        size += most * (self.last - self.first + 1)
        before, after = steps[rollouts < self.first], steps[rollouts > self.last]
        if len(before):
            return int(before[-1]) + 1, int(after[0]) - 1 if len(after) else int(before[-1]) + size
        return (int(after[0]) - size, int(after[0]) - 1) if len(after) else (0, -1)


def holes(run: Run) -> list[Hole]:
    found = []
    tears = [tear for tear in run.problems("events") if tear.torn and tear.event_type in ("metric", None)]
    for log in run.logs:
        counts = {n: sum(map(is_training_metric, final_metrics(rollout))) for n, rollout in log.rollouts.items()}
        if not (most := max(counts.values(), default=0)):
            continue
        bare = {n for n, rollout in log.rollouts.items() if not counts[n] and rollout.normal_cells}
        # A log of metrics alone has no step ends, so only the torn event shows that there was more.
        bare |= {number for number in _torn_rollouts(log, tears) if counts.get(number, 0) < most}
        found += [Hole(run, log, first, last) for first, last in runs(bare)]
    return found


def _torn_rollouts(log: History, tears: list[Problem]) -> Iterator[int]:
    """The rollouts whose training metrics a torn event may have held."""
    events = log.of(MetricEvent) if tears else []
    training = [event for event in events if is_training_metric(event)]
    begun = max((n for e in events for n in (e.rollout, generated_rollout(e)) if n is not None), default=-1)
    has_step_ends = any(rollout.step_end for rollout in log.rollouts.values())
    for tear in tears:
        if not (own := [event for event in training if event.path == tear.path]):
            continue
        if tear.event_type and tear.rollout is not None:
            yield tear.rollout
        elif not has_step_ends:  # too little of it is left, so it is placed between its neighbours
            before = max((e.rollout or 0 for e in own if e.line < (tear.line or 0)), default=-1)
            after = min((e.rollout or 0 for e in own if e.line >= (tear.line or 0)), default=begun)
            near = (before, before + 1, after) if before >= 0 else (after - 1, after)
            yield from (number for number in near if 0 <= number <= after)


def explained(steps: Integers, curve: Curve, run: Run, known: list[Hole]) -> NDArray[np.bool_]:
    """Which of the steps that `curve` lacks lie in a reported hole."""
    found = np.full(len(steps), False)
    for hole in known:
        if hole.run is run and curve.model in (None, hole.log.model):
            first, last = hole.steps(curve)
            found |= (steps >= first) & (steps <= last)
    return found
