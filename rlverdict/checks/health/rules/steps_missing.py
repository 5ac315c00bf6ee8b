from __future__ import annotations

import numpy as np

from rlverdict.checks.health.facts import Health
from rlverdict.model.finding import Finding
from rlverdict.rules import input_rules
from rlverdict.rules.rule import Findings
from rlverdict.trial.run import METRIC_KINDS

_INTERVALS, _SHARE = 10, 0.1


@input_rules.STEPS_MISSING
def steps_missing(facts: Health) -> Findings:
    """The rollouts that an event log lacks are reported by the checks that miss them."""
    curves = [c for c in facts.run.curves.in_role("loss", "grad_norm", "reward") if not c.from_log and c.on_main_axis]
    steps = np.unique(np.concatenate([curve.steps for curve in curves])) if curves else np.empty(0, np.int64)
    if len(steps) < 4:
        return 0
    distances = np.diff(steps)
    beside = np.maximum(np.append(distances[1:], 0), np.append(0, distances[:-1]))
    is_a_hole = (distances > _INTERVALS * beside) & (distances > _SHARE * (steps[-1] - steps[0]))
    is_a_hole[0] = False  # a first row that stands alone is a setting's, or the first step's
    for place in np.flatnonzero(is_a_hole).tolist():
        before, after = int(steps[place]), int(steps[place + 1])
        cited = [next(c for c in curves if step in c.steps).cite(step) for step in (before, after)]
        message = f"Nothing is logged between steps {before} and {after}, so that stretch cannot be judged."
        unread = facts.run.unreadable(*METRIC_KINDS)
        yield Finding.of(message, cited, step=before, last_step=after, count=after - before - 1, excused_by=unread)
    return 0
