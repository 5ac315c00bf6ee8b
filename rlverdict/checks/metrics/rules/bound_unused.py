from __future__ import annotations

from rlverdict.checks.metrics.facts import Compared
from rlverdict.checks.metrics.values import bounded
from rlverdict.rules import input_rules
from rlverdict.rules.rule import Findings
from rlverdict.trial.run import METRIC_KINDS


@input_rules.LIMIT_UNUSED
def bound_unused(facts: Compared) -> Findings:
    trial = facts.trial
    for glob in facts.policy.bounds:
        if not bounded(facts, glob):
            ambiguous = [hole for curve, hole in trial.curves.ambiguous.values() if curve.is_named([glob])]
            why = "the trial has no value of such a metric" + (" at those steps" if trial.curves.named([glob]) else "")
            yield input_rules.unused(f"bounds for {glob}", why, glob, [*trial.unreadable(*METRIC_KINDS), *ambiguous])
    return 0
