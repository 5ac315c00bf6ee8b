"""Every check and, through them, every rule. `explain`, the report, the docs and the policy all read this."""

from __future__ import annotations

import difflib
from typing import Any

from rlverdict.checks import health, inputs, metrics, versions, weights, witness
from rlverdict.checks.outcome import Outcome
from rlverdict.checks.rule import Breach, Check, Rule, Subject, Unchecked
from rlverdict.errors import UsageError
from rlverdict.words import shorten

CHECKS: dict[str, Check[Any]] = {
    check.name: check for check in (versions.CHECK, witness.CHECK, weights.CHECK, metrics.CHECK, health.CHECK)
}
RULES: dict[str, Rule] = {
    rule.name: rule for rule in (*inputs.RULES, *(j.rule for check in CHECKS.values() for j in check.judges))
}


def rule_named(name: str) -> Rule:
    if name not in RULES:
        close = difflib.get_close_matches(name, RULES, 1)
        advice = f"Did you mean {close[0]}?" if close else "`rlverdict explain` lists them."
        raise UsageError(f"There is no rule {shorten(name, 80)!r}. {advice}")
    return RULES[name]


def apply(check: Check[Any], subject: Subject) -> Outcome:
    facts = check.prepare(subject)
    outcome = check.describe(facts)
    for judge in check.judges:
        breaches = judge.apply(facts)
        for breach in breaches or ():
            if breach.explained_by:
                outcome.explained.append((breach.explained_by.name, judge.rule.finding(breach)))
            else:
                outcome.findings.append(judge.rule.finding(breach))
        # Finding no hole in the evidence is no reason to pass.
        if breaches is not None and not isinstance(breaches, Unchecked) and judge.rule.severity != "gap":
            outcome.applied.append(judge.rule.name)
    return outcome


def crashed(name: str, cause: str) -> Outcome:
    message = f"The {name} check could not finish ({shorten(cause)}), so what it would have found is unknown."
    return Outcome(findings=[inputs.CHECK_CRASHED.finding(Breach(message))])
