from __future__ import annotations

from rlverdict.checks.metrics.facts import Compared
from rlverdict.checks.metrics.values import bounded
from rlverdict.rules import inputs
from rlverdict.rules.rule import Findings
from rlverdict.trial.run import METRIC_KINDS


@inputs.LIMIT_UNUSED
def bound_unused(facts: Compared) -> Findings:
    trial = facts.trial
    for glob in facts.policy.bounds:
        if not bounded(facts, glob):
            ambiguous = [hole for curve, hole in trial.curves.ambiguous.values() if curve.is_named([glob])]
            why = "the trial has no value of such a metric" + " at those steps" * bool(trial.curves.named([glob]))
            yield inputs.unused(f"bounds for {glob}", why, glob, [*trial.unreadable(*METRIC_KINDS), *ambiguous])
    return 0
