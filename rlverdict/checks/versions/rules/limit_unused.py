from __future__ import annotations

from rlverdict.checks.versions.facts import Versioned, can_show_staleness, spanned
from rlverdict.rules import input_rules
from rlverdict.rules.rule import Findings


@input_rules.LIMIT_UNUSED
def limit_unused(facts: Versioned) -> Findings:

    if facts.policy.max_span is not None and spanned(facts) is None:
        yield input_rules.unused("max_span", "no sample has logged versions")
    if facts.policy.max_staleness is not None and not can_show_staleness(facts):
        yield input_rules.unused(
            "max_staleness", "the trial has neither rollout_data with versions nor a staleness metric"
        )
    return 0
