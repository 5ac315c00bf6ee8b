from __future__ import annotations

from rlverdict.checks.samples.facts import Audit
from rlverdict.rules import inputs
from rlverdict.rules.rule import Findings


@inputs.LIMIT_UNUSED
def limit_unused(facts: Audit) -> Findings:
    if facts.forbid and not facts.total("has_text"):
        yield inputs.unused("samples.forbid", "the trial has no dump with the completions' text")
    return 0
